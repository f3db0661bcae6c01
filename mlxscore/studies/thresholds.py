"""A value that a verdict rests on, with where it comes from."""

from fractions import Fraction
from typing import Generic, Literal, TypeVar

from mlxscore.plans import Section

# Stated in the study's proposal, published with the original results, or assumed by this design.
Origin = Literal["stated", "published", "assumed"]
Value = TypeVar("Value")


class Threshold(Section, Generic[Value]):
    value: Value
    origin: Origin

    @property
    def exact(self) -> Fraction:
        """The decimal as written, so that 18 of 600 is on the edge 0.03 and not beside it."""
        return Fraction(str(self.value))
