# Whatever is imported from here has an unknown type, which checkers accept both as a value and as an annotation.
def __getattr__(name: str): ...  # type: ignore[no-untyped-def]
