"""Checks the program of a seed, and shrinks it if it fails."""

import traceback
from dataclasses import fields, replace

from fuzzer.mistake_checks import check_mistakes
from fuzzer.mistakes import random_mistakes
from fuzzer.nest_checks import check_nest
from fuzzer.nests import random_nest
from fuzzer.program_checks import check_program
from fuzzer.programs import random_program
from fuzzer.settings import BY_TURNS
from fuzzer.trees import shrink

FAMILIES = {
    "language": (random_program, check_program),
    "nests": (random_nest, check_nest),
    "mistakes": (random_mistakes, check_mistakes),
}


def report(family, seed, setting=None):
    """None, or what goes wrong with the smallest form of the program that still fails. Settings go by turns."""
    generate, check = FAMILIES[family]
    program, setting = generate(seed), setting or list(BY_TURNS)[seed % len(BY_TURNS)]

    def complaint(body):
        try:
            check(replace(program, body=body), setting)
        except Exception:
            return traceback.format_exc(limit=-3)
        return None

    if not (first := complaint(program.body)):
        return None
    smallest = replace(program, body=shrink(program.body, complaint))
    facts = ", ".join(f"{x.name}={getattr(program, x.name)}" for x in fields(program) if x.name != "body")
    return "\n".join(
        [f"{family}, {setting}, {facts}", smallest.text(in_python=False), complaint(smallest.body) or first]
    )
