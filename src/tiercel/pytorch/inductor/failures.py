"""What a kernel's checks raise. Each prints as the Python that makes it, so that a cached module can hold it."""

from __future__ import annotations

from dataclasses import dataclass

from tiercel.ir import Site


class TensorIndexError(IndexError, RuntimeError):
    """PyTorch raises one or the other, depending on the operator."""


class Failure:
    error: type[Exception] = RuntimeError

    def site(self) -> Site:
        return Site(self, self.error)

    def __call__(self, *details: int) -> str:
        raise NotImplementedError


@dataclass(frozen=True)
class BadIndex(Failure):
    error = TensorIndexError

    def __call__(self, *details: int) -> str:
        index, size = details
        return f"index {index} is out of range for a dimension of size {size}: check the tensor of indices"


@dataclass(frozen=True)
class DivisionByZero(Failure):
    def __call__(self, *details: int) -> str:
        return "ZeroDivisionError: a tensor of integers is divided by zero; mask the divisor, or use floats"


@dataclass(frozen=True)
class FailedAssertion(Failure):
    message: str

    def __call__(self, *details: int) -> str:
        return self.message
