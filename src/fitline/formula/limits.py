"""Sizes well above real use, past which a formula is refused before it costs time or memory."""

from fitline.errors import FormulaError

MAX_LENGTH = 400_000
MAX_NESTING = 30
MAX_REPEATED_TOKENS = 20  # of the x in `a < x < b` and in `x in [a, b]`
MAX_KNOTS = 100  # and breaks
MAX_DEGREE = 30
MAX_TERMS = 4_000  # besides the intercept
MAX_INTERACTION = 30  # columns multiplied in one term
MAX_EXPANSION_STEPS = 500_000  # terms formed on the way, repeats included


def too_many_terms() -> FormulaError:
    return FormulaError(
        f"The formula expands to too many terms: the limit is {MAX_TERMS:,}. "
        "Use fewer columns, or interactions of a lower order."
    )


def check_length(text: str) -> None:
    if len(text) > MAX_LENGTH:
        raise FormulaError(
            f"Written out, the formula has {len(text):,} characters: the limit is {MAX_LENGTH:,}. "
            "Use fewer columns or shorter names."
        )


def check_interaction(n_columns: int) -> None:
    if n_columns > MAX_INTERACTION:
        raise FormulaError(f"One term multiplies {n_columns:,} columns: the limit is {MAX_INTERACTION}.")
