"""The ways to look at a fit."""

from __future__ import annotations

from fitline.models.fit import Fit


class Displays(Fit):
    pass
