"""The exceptions that users catch, under the names that Taichi programs know."""


class TaichiCompilationError(Exception):
    """A kernel or function cannot be compiled."""


class TaichiSyntaxError(TaichiCompilationError, SyntaxError):
    """A construct is not part of the language, or not allowed where it stands."""


class TaichiNameError(TaichiCompilationError, NameError):
    """A name is not defined."""


class TaichiIndexError(TaichiCompilationError, IndexError):
    """A subscript has the wrong form."""


class TaichiTypeError(TaichiCompilationError, TypeError):
    """An operation is given values of the wrong type."""


class TaichiRuntimeError(RuntimeError):
    """A launch, or an operation in Python scope, cannot go on."""


class TaichiRuntimeTypeError(TaichiRuntimeError, TypeError):
    """A kernel is called with an argument of the wrong type."""


class TaichiAssertionError(TaichiRuntimeError, AssertionError):
    """An `assert` in a kernel does not hold."""


class OutOfBoundsError(TaichiAssertionError, IndexError):
    """An index lies outside its container. The access was not made."""


class DivisionByZeroError(TaichiRuntimeError, ZeroDivisionError):
    """An integer is divided by zero."""


class RecursionDepthError(TaichiRuntimeError, RecursionError):
    """Calls to `ti.real_func` nest too deeply."""


class OutOfMemoryError(TaichiRuntimeError, MemoryError):
    """The device cannot supply the memory that is asked for."""


class InternalError(Exception):
    """A fault in Tiercel itself, never in the user's program."""


class NegativePowerError(TaichiRuntimeError, ValueError):
    """An integer is raised to a negative integer power."""


class ArrayMismatchError(TaichiRuntimeTypeError, ValueError):
    """An array does not have the element type or the shape that is asked for."""
