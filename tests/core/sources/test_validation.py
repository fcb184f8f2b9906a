import numpy as np
import pytest

from core.geo.gazetteer import find_town
from core.sources.validation import find_coordinate_warnings

LONDON, LUND, TAVEUNI = (51.51, -0.12), (55.70, 13.19), (-16.8, 180.0)


def sample_positions(*clusters):
    random = np.random.default_rng(0)
    lat, lon = np.concatenate([random.normal(centre, 0.01, (count, 2)) for centre, count in clusters]).T
    return lat, (lon + 180) % 360 - 180


@pytest.mark.parametrize("clusters", [[(LONDON, 300)], [(LONDON, 300), (LUND, 40)], [(TAVEUNI, 50)], [((45, -30), 9)]])
def test_plausible_positions_give_no_warning(clusters):
    assert find_coordinate_warnings(*sample_positions(*clusters)) == []


def test_full_and_partial_coordinate_swaps_are_detected():
    (warning,) = find_coordinate_warnings(*sample_positions((LONDON[::-1], 50)))
    assert "may be swapped" in warning.message and warning.inlier_bbox is None and "GB" in warning.message
    (warning,) = find_coordinate_warnings(*sample_positions((LUND, 50), (LUND[::-1], 20)))
    assert "longitude swapped" in warning.message and warning.indexes.tolist() == list(range(50, 70))


@pytest.mark.parametrize("centre", [LONDON, TAVEUNI])
def test_inlier_bbox_excludes_outliers(centre):
    lat, lon = sample_positions((centre, 100), (LUND, 2))
    (warning,) = find_coordinate_warnings(lat, lon)
    assert warning.indexes.tolist() == np.flatnonzero(~warning.inlier_bbox.contains(lat, lon)).tolist() == [100, 101]


def test_find_town_ignores_accents_and_filters_by_country():
    assert [find_town(name).name for name in ("malmo", "Cambridge, us")] == ["Malmö, SE", "Cambridge, US"]
    assert find_town("") is None
