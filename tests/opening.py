"""A source and a design, for tests that work below the verbs."""

from fitline.api.model_frame import model_frame
from fitline.api.verbs import checked


def open_model(x, y, data, **options):
    return model_frame(x, y, data, checked("fit", options))
