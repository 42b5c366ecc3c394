"""The frame in which a working response is summed, where that is not in the units of the response."""

from __future__ import annotations

from dataclasses import replace

from fitline.kernels.program import EXPONENT, ORIGIN, SHIFT
from fitline.moments.summary import Moments


def with_plain_response(moments: Moments) -> Moments:
    """Only for `summarise_alike`, which then centres and scales the predictors, but not the response."""
    scaling = moments.scaling.copy()
    scaling[[ORIGIN, EXPONENT, SHIFT], -1] = 0.0
    return replace(moments, scaling=scaling)
