"""The memory that fields and ndarrays hold."""

from __future__ import annotations

from collections import Counter

from tiercel.lang.interop import summary
from tiercel.runtime.program import program


def query_memory_use() -> dict[str, int]:
    """Bytes by owner, the largest first. Fields of one tree share an entry. A tree has none before its first use."""
    owners: dict[object, list[str]] = {}
    for field in program().fields():
        for member in (field, *filter(None, map(vars(field).get, ("grad", "dual")))):
            cells = vars(member._leaf).get("cells")  # Asking for them would freeze the tree.
            for allocation in set(cells.allocations if cells else ()):
                owners.setdefault(allocation, []).append(summary(member))
    use: Counter[str] = Counter()
    for allocation in list(program()._allocations):
        if allocation._storage is not None:
            use[" + ".join(owners.get(allocation, ["ndarrays and others"]))] += allocation.storage.nbytes
    return dict(use.most_common())


def print_memory_profiler_info() -> None:
    use = query_memory_use()
    print(f"{'MiB':>12}  owner")
    for owner, size in use.items():
        print(f"{size / 2**20:12.3f}  {owner}")
    print(f"{sum(use.values()) / 2**20:.3f} MiB reserved on {program().config.arch.name}")
