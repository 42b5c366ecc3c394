from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fitline.show.plot_data.binned_scatter import MOST_CELLS, BinnedScatter


@pytest.mark.parametrize(("origin", "unit"), [(0, 1), (1.7e15, 1), (-5, 0), (0, 1e300), (0, 1e-280)])
def test_merged_pieces_count_as_numpy_counts_the_whole(origin, unit):
    x, y = np.random.default_rng(0).standard_t(3, (2, 30_000))
    x = origin + unit * np.sort(x)
    cuts = [0, 10, 4000, 4000, 11_000, 29_990]
    scatter = reduce(BinnedScatter.merge, map(BinnedScatter.of, np.split(x, cuts), np.split(y, cuts)))
    assert max(scatter.grid.shape) <= MOST_CELLS
    assert_array_equal(scatter.grid, np.histogram2d(x, y, [ruler.edges() for ruler in scatter.rulers])[0])
    assert scatter.grid.sum() == 30_000


def test_few_points_are_kept_with_their_counts():
    scatter = BinnedScatter.of(
        np.array([1, 1, 2, np.nan]), np.array([5.0, 5, 6, 7]), np.array([1.0, 2, 4, 8])
    )
    assert_array_equal(scatter.points()[:3], [[1, 2], [5, 6], [3, 4]])
