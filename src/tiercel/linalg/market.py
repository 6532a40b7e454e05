"""Matrix Market files. SciPy's reader takes `2,5` and `2.5D+02` for 2 and 2.5, so the numbers are checked first."""

import bz2
import gzip
import io
import re
from pathlib import Path
from typing import Any

from tiercel.extras import require

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open}
_NUMBER = r"[-+]?+(?:(?:\d++\.?+\d*+|\.\d++)(?:[ed][-+]?+\d++)?+|inf(?:inity)?|nan)"
_BAD_LINE = re.compile(rf"^(?![ \t]*+(?:%|(?:{_NUMBER}(?:[ \t]++|$)){{0,3}}$)).*", re.I | re.M | re.A)


def read_market(path: Path) -> Any:
    with _OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding="utf-8-sig", errors="replace") as file:
        banner, text = file.readline(), file.read()
    try:
        if not banner.startswith("%%MatrixMarket") or "complex" in banner.lower():
            raise ValueError(f"its first line is {banner[:60]!r}")
        if bad := _BAD_LINE.search(text):
            line = text.count("\n", 0, bad.start()) + 2
            raise ValueError(f"line {line} is {bad[0][:60]!r}: write up to three numbers, with points and spaces")
        plain = text.lower().replace("d", "e").replace("+", "")
        return require("scipy.io", "linalg").mmread(io.BytesIO((banner + plain).encode()))
    except ValueError as error:
        raise ValueError(f"`{path}` is not a real matrix in the Matrix Market format: {error}") from None
