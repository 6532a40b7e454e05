# These annotate kernels, so their types must be unknown: see _untyped.pyi.
def __getattr__(name: str): ...  # type: ignore[no-untyped-def]
