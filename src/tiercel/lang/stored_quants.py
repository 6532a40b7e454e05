"""Quantised fields in pickles. The words that hold them are saved as ordinary fields."""

from __future__ import annotations

from typing import Any

from tiercel.ir.types import TYPES
from tiercel.layout.quant.leaves import QuantArray, QuantLeaf, QuantMatrixLeaf
from tiercel.layout.quant.types import QuantFixed, QuantFloat, QuantInt, QuantType
from tiercel.layout.quant.words import Member, SharedExponent
from tiercel.layout.tree import Leaf, Node

Facts = dict[str, Any]
_KINDS: dict[str, Any] = {"int": QuantInt, "fixed": QuantFixed, "float": QuantFloat}


def _described(type: QuantType) -> tuple[Any, ...]:
    kind = next(name for name, cls in _KINDS.items() if isinstance(type, cls))
    own = [getattr(type, name) for name in ("scale", "exponent_bits") if name in vars(type)]
    return kind, type.bits, type.is_signed, type.compute.name, *own


def _type(kind: str, bits: int, is_signed: bool, compute: str, *own: Any) -> Any:
    return _KINDS[kind](bits, is_signed, TYPES[compute], *own)


def types_of(leaf: Leaf) -> Facts:
    types = [part.type for part in leaf.parts.values() or [leaf] if isinstance(part, QuantLeaf)]
    return {"quant": list(map(_described, types))} if types else {}


def leaf_from(element: Facts) -> Leaf:
    types, shape, name = [_type(*type) for type in element["quant"]], element["shape"], element["name"]
    return QuantMatrixLeaf(types, shape, name) if shape else QuantLeaf(types[0], name)


def place_of(leaf: QuantLeaf) -> Facts:
    group = leaf.member.sharing
    sharing = group and (list(map(_described, group.types)), group.offset)
    return {"bit": leaf.member.offset, "sharing": sharing, "member_count": leaf.member_count}


def placed(facts: Facts, parent: Node, words: Leaf) -> QuantLeaf:
    leaf = leaf_from(facts["element"])
    assert isinstance(leaf, QuantLeaf)
    if isinstance(parent, QuantArray):
        parent.take(leaf, facts["offset"])
        return leaf
    group = facts["sharing"] and SharedExponent(tuple(_type(*x) for x in facts["sharing"][0]), facts["sharing"][1])
    leaf.settle(parent, facts["offset"])
    leaf.words, leaf.member, leaf.member_count = words, Member(leaf.type, facts["bit"], group), facts["member_count"]
    return leaf
