import numpy as np
from PIL import Image

from core.common.progress import run_task
from core.imaging.views import View
from core.localization.query_features import QueryFeatures
from tests.benchmarks.overlays import add_news_caption


def test_caption_gets_no_attention_and_no_inliers(town_localizer, town_query_paths):
    path = town_query_paths["evening-street"]
    query = QueryFeatures(town_localizer.method, path, [View(add_news_caption(Image.open(path)))])
    result = run_task(town_localizer.localize_query(query, 1))
    heatmap, matches = query.view_features[0].local_features.heatmap, result.candidates[0].matches
    banner = heatmap[round(0.81 * len(heatmap)) : round(0.89 * len(heatmap))]
    assert np.mean(banner == 0) > 0.9 > 0.7 < np.mean(heatmap[: len(heatmap) * 2 // 3] > 0)
    assert matches.inliers.sum() > 20
    assert not (matches.inliers & (matches.query_points[:, 1] > 0.8)).any()


def test_vehicle_gets_no_attention(town_localizer, shared_data):
    path = shared_data / "cases/shared-dashboard/copy19.jpg"  # A red car stands right of the centre.
    heatmap = (
        QueryFeatures(town_localizer.method, path, [View(Image.open(path))]).view_features[0].local_features.heatmap
    )
    rows, columns = heatmap.shape
    assert heatmap[round(0.62 * rows) : round(0.72 * rows), round(0.55 * columns) : round(0.68 * columns)].max() == 0
    assert np.mean(heatmap[: rows // 2] > 0) > 0.9
