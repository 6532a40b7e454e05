"""The one lock around the program's state, and properties that are computed at their first use."""

from __future__ import annotations

import functools
import threading
from typing import TYPE_CHECKING, Any, TypeVar

T = TypeVar("T")

lock = threading.RLock()
"""Held while a program starts or ends, while a tree is frozen, and while a kernel is compiled."""


class cached_property(functools.cached_property[T]):
    """Threads may each compute it, and all get the first result.

    Python 3.11's holds a lock for the whole class meanwhile, which deadlocks with ours and in a forked child.
    """

    if not TYPE_CHECKING:

        def __get__(self, instance: Any, _: object = None) -> Any:
            return self if instance is None else vars(instance).setdefault(self.attrname, self.func(instance))


class locked_property(functools.cached_property[T]):
    """For one that has effects: it is computed just once, under `lock`."""

    if not TYPE_CHECKING:

        def __get__(self, instance: Any, _: object = None) -> Any:
            if instance is None:
                return self
            with lock:
                if self.attrname not in vars(instance):
                    vars(instance)[self.attrname] = self.func(instance)
                return vars(instance)[self.attrname]
