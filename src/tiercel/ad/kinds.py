"""The two enumerations of `taichi.lang.enums` that concern derivatives."""

import enum


class AutodiffMode(enum.Enum):
    """How a kernel is run."""

    NONE = "none"
    VALIDATION = "validation"
    FORWARD = "forward"
    REVERSE = "reverse"


class SNodeGradType(enum.Enum):
    """What a field holds. A derivative's value is the attribute under which its field keeps it."""

    PRIMAL = ""
    ADJOINT = "grad"
    DUAL = "dual"
