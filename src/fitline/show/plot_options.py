"""What a plot is asked to show beside the fit."""

from __future__ import annotations

from dataclasses import dataclass

from fitline.estimators.distributions import critical_t
from fitline.sources import Source


@dataclass(frozen=True)
class PlotOptions:
    residuals: bool = False
    both: bool = False  # the line of x on y
    deming: float | None = None  # the ratio of the errors' variances, for Deming's line
    at: Source | None = None  # where to mark predictions
    level: float = 0.95

    def __post_init__(self) -> None:
        critical_t(self.level, 1)  # refuses a bad level, even for a picture with no bands
