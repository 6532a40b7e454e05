"""Random statements that pay no heed to types. Most are mistakes, and the rest reach odd corners of the language."""

import random
from dataclasses import dataclass

from fuzzer.trees import Node, block, statement

SCALAR_TYPES = ["u1", "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "f16", "f32", "f64"]
_SCALARS = [*(f"my_{type}" for type in SCALAR_TYPES), "i", "n", "floats[i]", "array[i]", "sparse[i]", "packed[i]"]
_SCALARS += ["0", "1", "-1", "2", "3", "33", "0.0", "0.5", "-2.5", "True", "2**31", "1e39", "ti.math.nan", "my_pair.a"]
_MATRICES = ["my_vec", "my_ivec", "my_mat", "my_imat", "my_long", "my_bools", "vectors[i]", "my_pair.v", "[my_f32, 1]"]
_ODDITIES = [
    "None",
    "'text'",
    "floats",
    "vectors",
    "array",
    "sparse",
    "node",
    "Pair",
    "my_pair",
    "pairs[i]",
    "()",
    "[]",
]
_ODDITIES += [
    "ti.f32",
    "int",
    "(i, 1)",
    "ti.math.vec2",
    "TABLE",
    "twice",
    "range(2)",
    "{'a': i}",
    "...",
    "lists[i]",
    "1j",
]


def _each(form, words):
    return [form.format(word) for word in words.split()]


# Each "#" stands for an expression.
_FORMS = [
    *_each("(# {} #)", "+ - * / // % ** << >> & | ^ @ < <= == != and or in is"),
    *_each("ti.{}(#)", "abs ceil floor round sqrt static zero one Vector Matrix frexp grouped loop_unique"),
    *_each("ti.{}(#, #)", "min max raw_div raw_mod bit_shr is_active length Vector.unit Matrix.diag"),
    *_each("ti.atomic_{}(VARIABLE, #)", "add sub mul min max and or xor"),
    *_each("ti.math.{}(#)", "sign fract isnan isinf popcnt clz trunc length vec2 ivec3 mat2 eye"),
    *_each("ti.math.{}(#, #)", "step mod fmod dot cross cmul copysign vec3 reflect"),
    *_each("ti.math.{}(#, #, #)", "clamp mix fma smoothstep"),
    *_each("(#).{}", "x yx n shape a sum() max() any() trace() transpose() determinant() dot(#) cast(TYPE)"),
    *_each("{}(#)", "abs int float bool len sum min any round twice halved - ~ + Pair"),
    *["ti.cast(#, TYPE)", "ti.bit_cast(#, TYPE)", "TYPE(#)", "ti.select(#, #, #)", "(# if # else #)", "(#)[#]"] * 3,
    *["(not #)", "(#)[#, #]", "(#)[#:#]", "(# < # <= #)", "ti.Vector([#, #])", "ti.Vector([#, #], TYPE)", "Pair(#, #)"],
    *["ti.Matrix.rows([#, #])", "(#).outer_product(#)", "ti.floor(#, TYPE)", "(lambda x: x + #)(#)"],
    "[x + 1 for x in #]",
]
_ROUNDED = [
    *_each("ti.{}(#)", "sin tan exp log tanh acos rsqrt math.erf math.log2 math.cbrt math.normalize"),
    *["ti.atan2(#, #)", "(#).norm()", "(#).inverse()"],
]
_STATEMENTS = [
    *["keep(#)"] * 12,
    *["VARIABLE = #", "VARIABLE, VARIABLE = #", "(VARIABLE)[#] = #", "VARIABLE, VARIABLE = #, #", "assert #, #"],
    *_each("VARIABLE {}= #", "+ - * / // % ** << >> & | ^"),
    *["fresh = #\nfresh = #\nkeep(fresh)", "fresh: TYPE = #\nkeep(fresh)", "fresh = #\nfresh += #\nkeep(fresh)"],
    *["if #:\n    VARIABLE = #", "if ti.static(#):\n    keep(#)", "while #:\n    VARIABLE = #\n    break"],
    *_each("for k in {}:\n    keep(k)\n    break", "range(#) range(#,#,#) ti.ndrange(#) #"),
    *["for k in ti.static(#):\n    keep(k)", "(#).fill(#)", "lists[i].append(#)", "by_reference(VARIABLE)"],
]
_VARIABLES = [x for x in _SCALARS + _MATRICES if x[0].isalpha() and not x.startswith(("ti.", "True"))]
_VARIABLES += ["my_pair", "pairs[i]", "my_vec.yx", "my_mat[0, :]", "my_long[i % 20]", "my_bools[i % 2]"]


@dataclass(frozen=True)
class Mistakes:
    seed: int
    body: Node

    def text(self, *, in_python):
        return self.body.text(in_python=in_python)


def random_mistakes(seed):
    rng = random.Random(seed)

    def filled(type, form, depth):
        form = form.replace("{", "{{").replace("}", "}}")
        for word, choices in ("TYPE", [f"ti.{x}" for x in SCALAR_TYPES]), ("VARIABLE", _VARIABLES):
            while word in form:
                form = form.replace(word, rng.choice(choices), 1)
        return Node(type, form.replace("#", "{}"), tuple(expression(depth) for _ in range(form.count("#"))))

    def expression(depth):
        if depth and rng.random() < 0.7:
            return filled("any", rng.choice(_FORMS), depth - 1)
        return filled("any", rng.choice(rng.choices([_SCALARS, _MATRICES, _ODDITIES], [12, 5, 2])[0]), 0)

    def any_statement():
        if rng.random() < 0.1:  # Outermost, so that no step magnifies a difference in the last bit.
            return statement("keep({})", filled("rounded", rng.choice(_ROUNDED), 0))
        return filled("statement", rng.choice(_STATEMENTS), rng.choice([1, 1, 2]))

    return Mistakes(seed, block(any_statement() for _ in range(12)))
