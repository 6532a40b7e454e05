"""Finds and parses the text of a Python function."""

from __future__ import annotations

import ast
import linecache
import sys
from collections.abc import Iterator, Sequence
from types import CodeType, FunctionType

from tiercel.errors import TaichiSyntaxError
from tiercel.locking import cached_property

Definition = ast.FunctionDef | ast.Lambda


class Source:
    """The file is read at once, since it may be edited before the first call. Parsing waits for that call."""

    def __init__(self, function: FunctionType) -> None:
        self.code = function.__code__
        self.file = self.code.co_filename
        linecache.checkcache(self.file)
        self._lines = linecache.getlines(self.file, function.__globals__) or _lines_without_file(function)

    @cached_property
    def node(self) -> Definition:
        if self.code.co_firstlineno > len(self._lines):
            raise TaichiSyntaxError(
                f"the source of `{self.code.co_name}` cannot be found: define it in a file, in IPython or in Jupyter"
            )
        return self._parse_own_lines() or self._find_in_file()

    def _parse_own_lines(self) -> Definition | None:
        """Much quicker than parsing the file, but an odd layout defeats it."""
        lines, first = self._lines, self.code.co_firstlineno - 1
        indent, end = _indent(lines[first]), _last_line(self.code)
        while end < len(lines) and (lines[end].lstrip()[:1] in ("", "#") or _indent(lines[end]) > indent):
            end += 1
        opening = "\n" * (first - 1) + "if 1:\n" if indent else "\n" * first
        try:
            tree = ast.parse(opening + "".join(lines[first:end]))
        except (SyntaxError, ValueError):
            return None
        node = tree.body[0] if tree.body else None
        node = node.body[0] if isinstance(node, ast.If) else node
        return node if isinstance(node, ast.FunctionDef) and node.name == self.code.co_name else None

    def _find_in_file(self) -> Definition:
        found = [
            node
            for node in ast.walk(ast.parse("".join(self._lines)))
            if isinstance(node, Definition)
            and getattr(node, "name", "<lambda>") == self.code.co_name
            and min(x.lineno for x in [node, *getattr(node, "decorator_list", ())]) == self.code.co_firstlineno
        ]
        if len(found) > 1:  # Several lambdas on one line: the code's last instruction lies within the right one.
            column = max(column or 0 for _, _, column, _ in self.code.co_positions())
            found = [node for node in found if node.col_offset <= column][-1:]
        if not found:
            raise TaichiSyntaxError(f"`{self.code.co_name}` is no longer where it was in {self.file}: load it again")
        return found[0]


def _lines_without_file(function: FunctionType) -> list[str]:
    file = function.__code__.co_filename
    if sys.version_info >= (3, 13):  # Its prompt and its `-c` keep their text, but only `inspect` finds it.
        import inspect

        try:
            lines = inspect.findsource(function)[0]
        except OSError:
            return []
    elif file == "<string>" and sys.argv[:1] == ["-c"] and function.__module__ == "__main__":
        lines = sys.orig_argv[-len(sys.argv)].splitlines(keepends=True)
    else:
        return []
    linecache.cache[file] = (0, None, lines, file)
    return lines


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _last_line(code: CodeType) -> int:
    inner = [_last_line(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    return max([code.co_firstlineno, *inner, *(line or 0 for _, _, line in code.co_lines())])


def statements(body: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """Those of a block and of the blocks within it, but not those of the functions that it defines."""
    for statement in body:
        yield statement
        if isinstance(statement, ast.For | ast.While | ast.If):
            yield from statements(statement.body)
            yield from statements(statement.orelse)


def assigned_names(target: ast.expr) -> Iterator[str]:
    """The variables that an assignment to this target changes, in whole or in part."""
    if isinstance(target, ast.Name):
        yield target.id
    elif isinstance(target, ast.Subscript | ast.Attribute | ast.Starred):
        yield from assigned_names(target.value)
    elif isinstance(target, ast.Tuple | ast.List):
        for item in target.elts:
            yield from assigned_names(item)
