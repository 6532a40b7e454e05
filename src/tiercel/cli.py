"""The `tiercel` command."""

from __future__ import annotations

import argparse
import ast
import importlib.metadata
import os
import platform
import runpy
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from tiercel import dropin
from tiercel.config import Arch, read_options, suggestion
from tiercel.runtime.backends import is_arch_supported
from tiercel.targets.cpu.machine import host_machine
from tiercel.targets.llvm.disk_cache import entries

EXAMPLES = Path(__file__).with_name("examples")
_PACKAGES = ("tiercel", "numpy", "llvmlite", "pillow", "torch", "scipy", "cuda-bindings", "wgpu")


def _run_recorded(script: Path, options: argparse.Namespace) -> int:
    if options.frames is None and options.record is None:
        return _run_script(script, options.arguments)
    from tiercel.ui.recording import recorded

    with recorded(options.frames, options.record):
        return _run_script(script, options.arguments)


def _run_script(script: Path, arguments: Sequence[str]) -> int:
    if not script.is_file():
        sys.exit(f"tiercel: there is no script {script}")
    dropin.install()
    sys.argv = [str(script), *arguments]
    sys.path.insert(0, str(script.resolve().parent))
    try:
        runpy.run_path(str(script), run_name="__main__")
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != str(script):
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        return 1
    return 0


def run(options: argparse.Namespace) -> int:
    """Run a Taichi script on Tiercel, unmodified."""
    return _run_recorded(options.script, options)


def explain(options: argparse.Namespace) -> int:
    """Run a script, and say by source line how each loop, access and atomic was compiled."""
    os.environ["TI_PRINT_EXPLANATION"] = "1"
    return run(options)


def example(options: argparse.Namespace) -> int:
    """Run an example, or list them."""
    scripts = {path.stem: path for path in sorted(EXAMPLES.glob("[!_]*.py"))}
    if options.name is None:
        for name, path in scripts.items():
            summary = (ast.get_docstring(ast.parse(path.read_bytes())) or "").partition("\n")[0]
            print(f"{name:20}{summary}")
        return 0
    if options.name not in scripts:
        sys.exit(f"tiercel: there is no example `{options.name}`.{suggestion(options.name, scripts)}")
    if options.print:
        print(scripts[options.name].read_text("utf-8"), end="")
        return 0
    return _run_recorded(scripts[options.name], options)


def export(options: argparse.Namespace) -> int:
    """Run a script, and save the kernels that it marks with ti.aot.export as a module."""
    from tiercel.aot.module import Module, marked

    if status := _run_script(options.script, options.arguments):
        return status
    if not marked:
        sys.exit(f"tiercel: {options.script} marks no kernel with @ti.aot.export")
    module, output = Module(), options.output or Path(options.script.stem + ".tcm")
    for arguments in marked:
        module.add_kernel(*arguments)
    module.archive(output)
    print(f"saved {len(marked)} kernels in {output}")
    return 0


def runtime(options: argparse.Namespace) -> int:
    """Print where the C runtime lies: its sources, its headers and its CMake package."""
    print(Path(__file__).resolve().with_name("aot") / "c")
    return 0


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def diagnose(_: argparse.Namespace) -> int:
    """Describe this machine and installation, and try a kernel on each device."""
    machine = host_machine()
    facts = {
        "system": platform.platform(),
        "python": f"{platform.python_version()} ({sys.executable})",
        **{package: _version(package) for package in _PACKAGES},
        "processor": f"{machine.cpu}, {os.cpu_count()} cores, {machine.lanes} lanes",
        "cache": read_options({}).cache_folder,
        **{name: value for name, value in sorted(os.environ.items()) if name.startswith("TI_")},
    }
    os.environ.pop("TI_ARCH", None)
    trials = {f"ti.{arch.name}": _trial(arch) for arch in Arch if is_arch_supported(arch)}
    for name, fact in (facts | trials).items():
        print(f"{name:15} {fact}")
    return int(any(outcome != "works" for outcome in trials.values()))


def _trial(arch: Arch) -> str:
    import tiercel as ti

    def triangle(n):  # type: ignore[no-untyped-def]
        total = 0
        for i in range(n):
            total += i
        return total

    triangle.__annotations__ = {"n": ti.i32, "return": ti.i32}
    try:
        ti.init(arch=arch, enable_fallback=False, offline_cache=False)
        return "works" if ti.kernel(triangle)(1000) == 499_500 else "gives a wrong answer"
    except Exception as error:
        return f"fails: {error}"
    finally:
        ti.reset()


def cache(options: argparse.Namespace) -> int:
    """Show or empty the cache of compiled kernels."""
    folder = options.path or read_options({}).cache_folder
    files = entries(folder) if folder.is_dir() else []
    size = sum(file.stat().st_size for file in files)
    if options.action == "clean":
        for file in files:
            os.unlink(file)
    print(f"{'removed ' * (options.action == 'clean')}{len(files)} files, {size / 2**20:.1f} MiB, in {folder}")
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tiercel", description="A compiler and runtime for the Taichi language.")
    parser.add_argument("--version", action="version", version=_version("tiercel"))
    commands = parser.add_subparsers(required=True, metavar="command")
    sub = {}
    for command in (run, explain, example, export, runtime, diagnose, cache):
        sub[command] = commands.add_parser(command.__name__, help=command.__doc__, description=command.__doc__)
        sub[command].set_defaults(command=command)
    sub[export].add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="by default, the script's name with .tcm"
    )
    for command in (run, explain, export):
        sub[command].add_argument("script", type=Path)
    sub[example].add_argument("-p", "--print", action="store_true", help="print its source and do not run it")
    sub[example].add_argument("name", nargs="?")
    for command in (run, explain, example):
        sub[command].add_argument("--frames", type=int, metavar="N", help="close each window after N frames")
        sub[command].add_argument(
            "--record", type=Path, metavar="FILE", help="save the frames as a .gif or .mp4, or the last as a .png"
        )
    for command in (run, explain, export):
        sub[command].add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to the script")
    sub[example].set_defaults(arguments=[])
    sub[cache].add_argument("action", nargs="?", choices=["show", "clean"], default="show")
    sub[cache].add_argument("-p", "--path", type=Path, help="a folder other than the default one")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    status: int = options.command(options)
    return status
