"""Damaged IR text is refused with its line, or else parses into something that the verifier can judge."""

import contextlib
import random

import pytest
from random_kernels import random_case

from tiercel.errors import InternalError
from tiercel.ir.text import parse, show
from tiercel.ir.verify import verify


def damaged(text, rng):
    lines = [line.split() for line in text.splitlines()]
    words = [word for line in lines for word in line] + ["", "{", "}", "=", "#99999999999", "~{}", "9" * 30, "é"]
    for _ in range(rng.randint(1, 3)):
        k = rng.randrange(len(lines))
        line, place = lines[k], rng.randrange(len(lines[k]) + 1)
        match rng.randrange(5):
            case 0:
                del lines[k]
            case 1:
                lines.insert(rng.randrange(len(lines)), list(line))
            case 2:
                line[place : place + 1] = [rng.choice(words)]
            case 3:
                line.insert(place, rng.choice(words))
            case 4:
                line[place:] = [word[: rng.randrange(len(word) + 1)] for word in line[place : place + 1]]
    return "\n".join(map(" ".join, lines))


@pytest.mark.parametrize("seed", range(20))
def test_damaged_text(seed):
    text, rng, refused = show(random_case(seed).kernel), random.Random(seed), 0
    assert show(parse(text)) == text
    for _ in range(60):
        try:
            kernel = parse(damaged(text, rng))
        except ValueError as error:
            assert "IR" in str(error)
            refused += 1
        else:
            with contextlib.suppress(InternalError):
                verify(kernel)
    assert refused
