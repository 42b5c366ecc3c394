import fitline
from fitline.api.fitting import Fit, checked, fitted, model_frame
from fitline.inference.panel import absorbed_poisson


def fit(formula, data, family=None, **o):
    if not family:
        return fitline.fit(formula, data, **o)
    a = checked("fit", o)
    return Fit(fitted(absorbed_poisson, *model_frame(formula, data, None, a, takes=["parts", "offset"]), a))
