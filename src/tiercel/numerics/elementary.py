"""Importing this registers an expansion for every function in the op table of `ir.ops`."""

from tiercel.numerics import exponential, hyperbolic, logarithm, trigonometry

__all__ = ["exponential", "hyperbolic", "logarithm", "trigonometry"]
