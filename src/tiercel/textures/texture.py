"""`ti.Texture`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiercel.errors import ArrayMismatchError, TaichiRuntimeError
from tiercel.frontend.expr import described
from tiercel.ir.types import f32, i32, u32
from tiercel.lang.array_arguments import as_array
from tiercel.lang.creation import ndarray
from tiercel.lang.field import PlainField
from tiercel.lang.matrix_types import VectorType
from tiercel.lang.snode import checked_extents
from tiercel.lang.stored import record
from tiercel.textures import kernels
from tiercel.textures.arguments import Texels
from tiercel.textures.encoding import encoding_of
from tiercel.types.formats import Format

_FORMATS: Any = Format
_WIDEST = {f32: _FORMATS.rgba32f, i32: _FORMATS.rgba32i, u32: _FORMATS.rgba32u}
_LONGEST_SIDE = 2**24  # Beyond it, an f32 coordinate cannot tell texels apart.


class Texture(Texels):
    """Texels of one `ti.Format` in 1, 2 or 3 dimensions, all zero at first, to pass to kernels."""

    def __init__(self, fmt: Any, arr_shape: Any) -> None:
        self._encoding = encoding_of(fmt)
        self.fmt, self.shape = fmt, checked_extents(arr_shape, _LONGEST_SIDE)
        self.num_dims = len(self.shape)
        if not 1 <= self.num_dims <= 3:
            raise TaichiRuntimeError(f"a texture has 1, 2 or 3 dimensions, so it cannot have the shape {self.shape}")
        self._words = ndarray(VectorType(self._encoding.words, self._encoding.word), self.shape)

    def _channels_in(self, source: Any) -> int:
        """The length of the source's last axis if that holds the channels, and otherwise zero."""
        shape = tuple(source.shape)
        if shape == self.shape:
            return 0
        if shape[:-1] == self.shape and 1 <= shape[-1] <= 4 and not getattr(source, "_element_shape", ()):
            return int(shape[-1])
        raise ArrayMismatchError(
            f"a texture of shape {self.shape} is set from that shape, with up to 4 channels, not from shape {shape}"
        )

    def from_field(self, field: Any) -> None:
        """Sets texel `(i, j)` from `field[i, j]`, a scalar or a vector."""
        if not isinstance(field, PlainField):
            raise TypeError(f"from_field() takes a field of scalars or of vectors, not {described(field)}")
        kernels.upload_field(self, field, field._open().origin, self._channels_in(field))

    def from_ndarray(self, ndarray: Any) -> None:
        """The same from a `ti.ndarray`, a NumPy array or a torch tensor."""
        if isinstance(ndarray, PlainField) or not hasattr(ndarray, "shape"):
            raise TypeError(f"from_ndarray() takes an array, not a {type(ndarray).__name__}")
        kernels.upload_array(self, ndarray, self._channels_in(ndarray))

    from_numpy = from_ndarray

    def _as(self, fmt: Any) -> Texture:
        if fmt is self.fmt:
            return self
        copy = Texture(fmt, self.shape)
        kernels.convert(copy, self)
        return copy

    def to_numpy(self) -> NDArray[Any]:
        """What a kernel would load from each texel: red, green, blue and alpha lie on a last axis."""
        type = self._encoding.value_type
        return self._as(_WIDEST[type])._words.to_numpy().view(type.numpy)

    def _image_format(self) -> Any:
        """The format whose bytes are those of an image of this texture."""
        if self.num_dims != 2:
            raise TaichiRuntimeError(f"only a texture of 2 dimensions is an image, and this one has shape {self.shape}")
        if self._encoding.is_srgb:
            return _FORMATS.rgba8srgb
        return _FORMATS.rgba8 if self._encoding.value_type is f32 else _FORMATS.rgba8u

    def _pixels(self) -> NDArray[np.uint8]:
        """[x, y, channel], to be read at once: it may be the texture's own memory."""
        return np.asarray(as_array(self._as(self._image_format())._words, "texture")).view(np.uint8)

    def from_image(self, image: Any) -> None:
        """Sets texel `(i, j)` from the pixel of a Pillow image that is `i` from the right and `j` from the top."""
        from PIL import Image

        fmt = self._image_format()
        if not isinstance(image, Image.Image):
            raise TypeError(f"from_image() takes a Pillow image, not {described(image)}: use PIL.Image.open()")
        if image.size != self.shape:
            raise ArrayMismatchError(f"the image is {image.size} but the texture is {self.shape}: use image.resize()")
        turned = image.transpose(Image.Transpose.ROTATE_90)
        if image.mode[0] in "IF":  # Grey of more than 8 bits, which Pillow's own conversion would clip.
            is_scaled = image.mode != "F" and self._encoding.value_type is f32
            grey = np.asarray(turned, np.float32) / np.float32(65535 if is_scaled else 1)
            self.from_ndarray(np.stack([grey] * 3, axis=-1))
            return
        target = self if fmt is self.fmt else Texture(fmt, self.shape)
        target._words.from_numpy(np.asarray(turned.convert("RGBA")).view(np.uint32))
        if target is not self:
            kernels.convert(self, target)

    def to_image(self) -> Any:
        """The reverse of `from_image`, as RGB."""
        from PIL import Image

        return Image.fromarray(self._pixels()).transpose(Image.Transpose.ROTATE_270).convert("RGB")

    def __reduce__(self) -> tuple[Any, ...]:
        return record("texture", fmt=self.fmt.name, words=self._words.to_numpy())

    def _described(self) -> str:
        return "a texture that is not an argument of the kernel: pass it as a ti.types.texture()"

    def __repr__(self) -> str:
        return f"<ti.Texture of {self.fmt}, {self.shape}>"


def restore(fmt: str, words: NDArray[Any]) -> Texture:
    texture = Texture(_FORMATS[fmt], words.shape[:-1])
    texture._words.from_numpy(words)
    return texture
