"""Copies into and out of textures. They run on the program's device, and convert as any kernel does."""

from typing import TYPE_CHECKING, Any

from tiercel.frontend.annotations import Template
from tiercel.frontend.builtins import static
from tiercel.lang.array_arguments import NdarrayType
from tiercel.lang.kernel import kernel
from tiercel.lang.loops import grouped
from tiercel.textures.arguments import RWTextureType, TextureType

if TYPE_CHECKING:
    Target = Any
    Source = Any
    Array = Any
    Static = Any
else:
    Target, Source, Array, Static = RWTextureType(), TextureType(), NdarrayType(), Template()


def _element(source: Any, index: Any, channels: int) -> Any:
    return [source[index, k] for k in range(channels)] if channels else source[index]


@kernel
def upload_field(texture: Target, source: Static, origin: Static, channels: Static) -> None:
    """`channels` is the length of the source's last axis if that holds the channels, and otherwise zero."""
    for index in grouped(texture):
        at = [index[k] + origin[k] for k in static(range(texture.num_dims))]
        texture._upload(index, _element(source, at, channels))


@kernel
def upload_array(texture: Target, source: Array, channels: Static) -> None:
    for index in grouped(texture):
        texture._upload(index, _element(source, index, channels))


@kernel
def convert(target: Target, source: Source) -> None:
    for index in grouped(target):
        target.store(index, source.load(index))
