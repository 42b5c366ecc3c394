"""What a fit with a single predictor can also do."""

from __future__ import annotations

from fitline.methods.linear import LinearResults
from fitline.models.fit import Fit


class LineVerbs(Fit, LinearResults):
    pass
