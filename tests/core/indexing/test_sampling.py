import numpy as np

from core.indexing.sampling import sort_video_frames


def test_sort_video_frames_preserves_sample_and_still_image_order():
    order, is_frame = np.random.default_rng(0).permutation(300)[:240], np.arange(300) >= 100
    actual = sort_video_frames(order, is_frame, sample_size=240)
    for image_count in (10, 30, 240):  # With 24 views, 8 views and 1 view per image.
        assert set(actual[:image_count]) == set(order[:image_count])
    assert np.array_equal(actual[~is_frame[actual]], order[~is_frame[order]])
    assert np.sum(np.diff(actual[is_frame[actual]]) < 0) == 2
