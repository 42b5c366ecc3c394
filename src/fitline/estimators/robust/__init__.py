"""Regression that outliers cannot sway: the MM-estimate, and Huber's."""
