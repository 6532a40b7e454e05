"""Textures: plain arrays of texels, whose sampling and conversion are ordinary IR on every target."""

from tiercel.textures.arguments import RWTextureType, TextureType
from tiercel.textures.texture import Texture

__all__ = ["RWTextureType", "Texture", "TextureType"]
