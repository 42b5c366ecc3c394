import numpy as np
import pytest
from sklearn.linear_model import RidgeCV

import fitline


@pytest.mark.parametrize("width", [28, 29, 30])
def test_automatic_ridge_does_not_collapse_on_nearly_square_problems(width):
    ratios = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(530, width))
        y = x @ rng.normal(size=width) * 0.3 + rng.normal(size=530)
        ours, theirs = fitline.fit(x[:30], y[:30], ridge="auto"), RidgeCV().fit(x[:30], y[:30])
        assert ours.ridge > 1e-3
        errors = [np.mean((m.predict(x[30:]) - y[30:]) ** 2) for m in (ours, theirs)]
        ratios.append(errors[0] / errors[1])
    assert max(ratios) < 3 and np.mean(ratios) < 1.05


def test_the_penalty_of_a_nearly_square_problem_follows_the_units():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(12, 11)), rng.normal(size=12)
    scaled = fitline.fit(x * 1e40, y * 1e-90, ridge="auto")
    assert scaled.ridge == pytest.approx(fitline.fit(x, y, ridge="auto").ridge * 1e80, rel=1e-6)


def test_cooks_distance_uses_the_trace_of_the_hat_matrix():
    x, y = np.array([[1.0, 2], [2, 1], [3, 5], [4, 3], [6, 4]]), np.array([1.0, 3, 2, 5, 4])
    columns = np.column_stack([np.ones(5), x])
    hat = columns @ np.linalg.solve(columns.T @ columns + np.diag([0, 2, 2]), columns.T)
    errors, h, df = y - hat @ y, hat.diagonal(), hat.trace()
    expected = errors**2 * h / (1 - h) ** 2 / df / (errors @ errors / (5 - df))
    np.testing.assert_allclose(fitline.fit(x, y, ridge=2).diagnostics()["cooks"], expected)
