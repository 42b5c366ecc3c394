"""Sizes well above real use, past which a formula is refused before it costs time or memory."""

from fitline.errors import FormulaError

MAX_LENGTH = 4_000_000
MAX_NESTING = 30
MAX_REPEATED_TOKENS = 20  # of the x in `a < x < b` and in `x in [a, b]`
MAX_KNOTS = 100  # and breaks
MAX_DEGREE = 30
MAX_TERMS = 4_000  # besides the intercept
MAX_WIDE_COLUMNS = 100_000  # a table with more than MAX_TERMS columns may have a term for each as well
MAX_INTERACTION = 30  # columns multiplied in one term
STEPS_PER_TERM = 125  # terms formed on the way, repeats included


def most_terms(n_columns: int) -> int:
    return MAX_TERMS + (min(n_columns, MAX_WIDE_COLUMNS) if n_columns > MAX_TERMS else 0)


def too_many_terms(limit: int) -> FormulaError:
    return FormulaError(
        f"The formula expands to too many terms: the limit is {limit:,}. "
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
