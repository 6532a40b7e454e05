"""Textures as kernel arguments. Each is passed as its array of words."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from tiercel.errors import TaichiCompilationError, TaichiRuntimeTypeError, TaichiTypeError
from tiercel.frontend.annotations import Annotation
from tiercel.frontend.expr import described
from tiercel.lang.array_arguments import ArrayParameter, NdarrayType
from tiercel.lang.ndarray import PlainNdarray
from tiercel.runtime.parameters import Call, Parameter, Slots, Translation
from tiercel.targets.routes import Instance, Pattern, Same
from tiercel.textures.access import TextureArgument
from tiercel.textures.encoding import encoding_of


class Texels:
    """What a launch needs of a texture."""

    fmt: Any
    num_dims: int
    _words: PlainNdarray


class TextureType(Annotation):
    """Marks a texture that the kernel reads. The kernel is compiled once for each format."""

    fmt: Any = None
    writable = False

    def __init__(self, num_dimensions: int | None = None) -> None:
        if num_dimensions not in (None, 1, 2, 3):
            raise TaichiCompilationError(f"a texture has 1, 2 or 3 dimensions, not {num_dimensions!r}")
        self.num_dimensions = num_dimensions

    def _complaint(self, texture: Texels | TextureArgument) -> str | None:
        if self.num_dimensions not in (None, texture.num_dims):
            return f"takes a texture of {self.num_dimensions} dimension(s), but is given one of {texture.num_dims}"
        if self.fmt not in (None, texture.fmt):
            return f"takes a texture of {self.fmt}, but is given one of {texture.fmt}"
        return None

    def _admit(self, value: Any, name: str) -> Any:
        if not isinstance(value, TextureArgument):
            raise TaichiTypeError(f"`{name}` takes a texture argument of the kernel, not {described(value)}")
        if complaint := self._complaint(value):
            raise TaichiTypeError(f"`{name}` {complaint}")
        return value


class RWTextureType(TextureType):
    """Marks a texture that the kernel may also store to."""

    writable = True

    def __init__(self, num_dimensions: int | None = None, lod: int = 0, fmt: Any = None) -> None:
        super().__init__(num_dimensions)
        if lod != 0:
            raise TaichiCompilationError(f"a texture has one level of detail, so `lod` must be 0, not {lod!r}")
        if fmt is not None:
            encoding_of(fmt)
        self.lod, self.fmt = lod, fmt


class TextureParameter(Parameter):
    def __init__(self, name: str, annotation: TextureType) -> None:
        super().__init__(name, annotation)
        self._array = ArrayParameter(name, NdarrayType())

    @staticmethod
    def accepts(annotation: Any) -> bool:
        return isinstance(annotation, TextureType)

    def take(self, value: Any, call: Call) -> Hashable:
        if not isinstance(value, Texels):
            raise TaichiRuntimeTypeError(f"the argument `{self.name}` takes a ti.Texture, not a {type(value).__name__}")
        if complaint := self.annotation._complaint(value):
            raise TaichiRuntimeTypeError(f"the argument `{self.name}` {complaint}")
        return value.fmt, self._array.take(value._words, call)

    def declare(self, value: Any, translation: Translation) -> TextureArgument:
        cells = self._array.declare(value._words, translation)._use()
        return TextureArgument(self.name, value.fmt, cells, writable=self.annotation.writable)

    def pattern(self, value: Any, slots: Slots) -> Pattern:
        return Instance(type(value), {"fmt": Same(value.fmt), "_words": self._array.pattern(value._words, slots)})
