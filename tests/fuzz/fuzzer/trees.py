"""Programs as trees, which can be printed in either language, and made smaller."""

import linecache
import textwrap
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Node:
    """An expression of some type; or a statement, whose type is "statement"; or a "block" of statements."""

    type: str
    kernel: str
    children: tuple = ()
    python: str | None = None
    """The template for plain Python, if that differs."""

    def text(self, *, in_python):
        parts = [child.text(in_python=in_python) for child in self.children]
        if self.type == "block":
            return textwrap.indent("\n".join(parts or ["pass"]), "    ")
        return (self.python if in_python and self.python else self.kernel).format(*parts)


def block(statements):
    return Node("block", "", tuple(statements))


def statement(kernel, *children, python=None):
    return Node("statement", kernel, children, python)


def defined(source, names):
    """The function `run` of a program's text."""
    linecache.cache["<fuzzed>"] = len(source), None, source.splitlines(keepends=True), "<fuzzed>"
    names = dict(names)
    exec(compile(source, "<fuzzed>", "exec"), names)
    return names["run"]


def smaller(node):
    """Each tree that is one step simpler, the boldest first."""
    children = node.children
    for k, child in enumerate(children):
        if node.type == "block" and child.type == "statement":
            yield replace(node, children=children[:k] + children[k + 1 :])
            if child.kernel.startswith("if"):
                yield replace(node, children=children[:k] + child.children[1].children + children[k + 1 :])
    if node.type not in ("block", "statement", "fixed"):
        yield from (child for child in children if child.type == node.type)
    for k, child in enumerate(children):
        for simpler in smaller(child):
            yield replace(node, children=(*children[:k], simpler, *children[k + 1 :]))


def shrink(tree, still_fails):
    while simpler := next(filter(still_fails, smaller(tree)), None):
        tree = simpler
    return tree
