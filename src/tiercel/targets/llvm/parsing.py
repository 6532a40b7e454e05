"""From LLVM's assembly to a module, which is freed before its context whatever happens."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import llvmlite.binding as llvm

from tiercel.errors import InternalError


@contextmanager
def parsed(target_machine: Any, triple: str, text: str, *, check: bool) -> Iterator[Any]:
    """The garbage collector would free the two in either order, and one order crashes."""
    head = f'target triple = "{triple}"\ntarget datalayout = "{target_machine.target_data}"\n'
    context = llvm.create_context()
    try:
        with llvm.parse_assembly(head + text, context) as module:
            if check:
                module.verify()
            yield module
    except BaseException as error:
        context.detach()  # After Ctrl-C, a traceback may hold a module that never got here.
        if isinstance(error, RuntimeError):
            raise InternalError(f"LLVM refused the generated code: {error}") from None
        raise
    context.close()
