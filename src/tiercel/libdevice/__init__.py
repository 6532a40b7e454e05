"""The functions of CUDA's device math library, on every target and in Python scope. See docs/math.md."""

from tiercel.libdevice.catalogue import CATALOGUE
from tiercel.libdevice.overloads import overloaded

__all__ = sorted(CATALOGUE)

globals().update({name: overloaded(name, entry) for name, entry in CATALOGUE.items()})
