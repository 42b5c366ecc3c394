"""Setting fits side by side."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from fitline.errors import FitlineError, checked_flag
from fitline.models.fit import Fit
from fitline.options import whole_number
from fitline.show.model_table import ModelTable, model_table


def table(
    fits: Fit | Iterable[Fit] | Mapping[str, Fit],
    keep: str | Iterable[str] | None = None,
    *,
    labels: Mapping[str, str] | None = None,
    digits: int = 3,
    stars: bool = True,
) -> ModelTable:
    """A table with a column for each fit. Print it, or call `markdown()`, `latex()`, `html()` or `save(path)`.

    Args:
        fits: A list, or a dict from each column's title to its fit.
        keep: The coefficients or whole terms to show, in order. The rest are listed as controls.
        labels: What to call some coefficients or responses, by name.
        digits: The fewest significant digits to show.
        stars: Whether to mark p-values below 0.1, 0.05 and 0.01.
    """
    given = [fits] if isinstance(fits, Fit) or not isinstance(fits, Iterable) else fits
    titled = (
        given if isinstance(given, Mapping) else {f"({place})": fit for place, fit in enumerate(given, 1)}
    )
    if not titled or not all(isinstance(fit, Fit) for fit in titled.values()):
        raise FitlineError("table takes a list of fits, as in table([m1, m2]).")
    return model_table(
        {str(title): fit.result for title, fit in titled.items()},
        None if keep is None else [keep] if isinstance(keep, str) else list(map(str, keep)),
        labels or {},
        min(whole_number(1)("digits", digits), 15),
        checked_flag("stars", stars),
    )
