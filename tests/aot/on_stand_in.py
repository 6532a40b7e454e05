"""Runs the `main` of a shared library with the stand-in as its CUDA driver: FOLDER LIBRARY ARGUMENTS..."""

import ctypes
import re
import subprocess
import sys
from pathlib import Path

from emulated_gpu.stand_in import StandInDriver

import tiercel

# What each function gives through its first argument.
GIVES_INT = {"cuDeviceGetCount", "cuDeviceGet", "cuDeviceGetAttribute"}
GIVES_WORD = {"cuDevicePrimaryCtxRetain", "cuCtxPopCurrent", "cuCtxGetLimit", "cuMemAlloc"}
GIVES_OBJECT = {"cuModuleLoadData", "cuModuleGetFunction"}

source = (Path(tiercel.__file__).parent / "aot/c/src/cuda.c").read_text()
declared = re.findall(r"X\((cu\w+),\s*(\w*),([^)]*)\)", source.replace("\\\n", ""))
driver, objects = StandInDriver(), {}


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_int, ctypes.POINTER(ctypes.c_uint64))
def answer(name, count, words):
    name, args = name.decode(), [objects.get(word, word) for word in words[:count]]
    if name == "cuDevicePrimaryCtxRelease":
        return 0
    out = args.pop(0) if name in GIVES_INT | GIVES_WORD | GIVES_OBJECT else None
    if name in GIVES_OBJECT:
        args[-1] = ctypes.string_at(args[-1]) + b"\0" * (name == "cuModuleLoadData")
    status, *results = getattr(driver, name)(*args)
    if out and not status:
        if name in GIVES_OBJECT:
            objects[id(results[0])], results[0] = results[0], id(results[0])
        (ctypes.c_int if name in GIVES_INT else ctypes.c_uint64).from_address(out).value = results[0]
    return status


lines = ["#include <stddef.h>", "#include <stdint.h>", "int (*answer)(const char *, int, uint64_t *);"]
for name, version, types in declared:
    parameters = [f"{type} a{k}" for k, type in enumerate(types.split(","))]
    words = ", ".join(f"(uint64_t)a{k}" for k in range(len(parameters)))
    call = f'answer("{name}", {len(parameters)}, (uint64_t[]){{{words}}})'
    lines.append(f"int {name}{version}({', '.join(parameters)}) {{ return {call}; }}")
folder, library, *arguments = sys.argv[1:]
command = ["cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-xc", "-", "-o", f"{folder}/libcuda.so.1"]
subprocess.run(command, input="\n".join(lines), text=True, check=True)
ctypes.c_void_p.in_dll(ctypes.CDLL(f"{folder}/libcuda.so.1"), "answer").value = ctypes.cast(
    answer, ctypes.c_void_p
).value

words = [word.encode() for word in (library, *arguments)]
status = ctypes.CDLL(library).main(len(words), (ctypes.c_char_p * len(words))(*words))
assert not driver.allocations and not driver.contexts()
sys.exit(status)
