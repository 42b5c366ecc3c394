"""What a formula means for one table: the inputs to read, and how they multiply into design columns."""

from collections.abc import Sequence
from dataclasses import dataclass

from fitline.formula.expression import Expression


@dataclass(frozen=True)
class Factor:
    name: str
    expression: Expression
    base: str | None


@dataclass(frozen=True)
class Term:
    """A product of powers and factors: one design column for each combination of its factors' levels."""

    label: str  # its row in the ANOVA table, which the powers of one poly() share
    powers: tuple[tuple[int, int], ...]  # (index into Plan.variables, power), sorted
    factors: tuple[tuple[int, bool], ...]  # (index into Plan.factors, whether the baseline is dropped)
    name_parts: tuple[tuple[str, bool], ...]  # (text, whether a level follows it)

    def column_name(self, levels: Sequence[str]) -> str:
        """The name of the column for one level of each of `factors`."""
        level = iter(levels)
        return ":".join(
            f"{text}[{next(level)}]" if is_factor else text for text, is_factor in self.name_parts
        )


INTERCEPT = Term("Intercept", (), (), (("Intercept", False),))


@dataclass(frozen=True)
class Plan:
    text: str  # binding this to columns of the same kinds gives an equal plan
    response: Expression | None
    variables: tuple[Expression, ...]
    factors: tuple[Factor, ...]
    terms: tuple[Term, ...]
    intercept: bool
    shiftable: tuple[bool, ...]  # whether subtracting a constant keeps the span of every leading run of terms
    columns: tuple[str, ...]
    predictor_columns: tuple[str, ...]

    def __hash__(self) -> int:
        # Plans key caches, and a string remembers its hash.
        return hash(self.text)
