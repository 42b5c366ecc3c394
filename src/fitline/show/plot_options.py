"""What a plot is asked to show, and how."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from fitline.errors import FitlineError
from fitline.estimators.distributions import critical_t
from fitline.show.figures import COLOURS
from fitline.sources import Source

PlotKind: TypeAlias = Literal["auto", "effects", "added-variable", "coefficients", "fitted"]
Bands: TypeAlias = Literal["auto", "both", "confidence", "prediction", "none"]
PlotScale: TypeAlias = Literal["response", "original"]


@dataclass(frozen=True)
class PlotOptions:
    """`Fit.plot` describes each."""

    residuals: bool = False
    both: bool = False
    deming: float | None = None
    at: Source | None = None
    level: float = 0.95
    kind: PlotKind = "auto"
    terms: str | Sequence[str] | None = None
    scale: PlotScale = "response"
    bands: Bands = "auto"
    colors: str | Sequence[str] | None = None
    log_x: bool | None = None

    def __post_init__(self) -> None:
        from matplotlib.colors import is_color_like

        critical_t(self.level, 1)  # refuses a bad level, even for a picture with no bands
        for name, known in (("kind", PlotKind), ("scale", PlotScale), ("bands", Bands)):
            if (given := getattr(self, name)) not in get_args(known):
                choices = ", ".join(f'"{choice}"' for choice in get_args(known))
                raise FitlineError(f"A plot's {name} must be one of {choices}, not {given!r}.")
        if self.terms is not None and not self.names:
            raise FitlineError('terms= takes one name or a list of them, as in terms=["age", "sex"].')
        if not (self.palette and all(map(is_color_like, self.palette))):
            raise FitlineError(
                f'colors= takes a colour or a list of them, such as "black" or "#0072B2", not {self.colors!r}.'
            )

    @property
    def names(self) -> list[str]:
        return _as_list(self.terms)

    @property
    def palette(self) -> Sequence[str]:
        return COLOURS if self.colors is None else _as_list(self.colors)

    def colour(self, place: int = 0) -> str:
        return self.palette[place % len(self.palette)]

    def refuse(self, picture: str, *names: str) -> None:
        """Refuses any of these options that was given, since this picture would ignore it."""
        for name in names:
            if (given := getattr(self, name)) is not None and given != getattr(PlotOptions, name):
                raise FitlineError(f"{name}= does not apply to {picture}.")


def _as_list(given: str | Sequence[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given) if isinstance(given, Sequence) else []
