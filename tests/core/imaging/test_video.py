import time
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image, ImageOps

from core.common.errors import FileError
from core.imaging import video
from core.imaging.video import read_video_frame
from core.sources.dispatch import read_source
from tests.support.synthetic_images import render_test_image
from tests.support.synthetic_videos import write_video


def write_counter_video(path):
    """Write 12 s at 5 frames per second, in which frame i has the gray level 4 i."""
    return write_video(path, [Image.new("RGB", (32, 32), (4 * index,) * 3) for index in range(60)], 5)


def read_frame_index(path, seconds):
    return round(np.mean(read_video_frame(path, seconds)) / 4)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_display_matrix_is_applied(tmp_path, degrees, mirrored):
    def configure_stream(stream):
        stream.set_display_rotation(degrees, hflip=mirrored)

    actual = read_video_frame(
        write_video(tmp_path / "a.mp4", [render_test_image(0)], configure_stream=configure_stream), 0
    )
    expected = render_test_image(0).rotate(degrees, expand=True)
    expected = ImageOps.mirror(expected) if mirrored else expected
    assert actual.size == expected.size and np.corrcoef(np.ravel(actual), np.ravel(expected))[0, 1] > 0.95


def test_anamorphic_video_has_its_display_aspect_ratio(tmp_path):
    def configure_stream(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)
        stream.set_display_rotation(90)

    assert read_video_frame(
        write_video(tmp_path / "a.mp4", [render_test_image(0)], configure_stream=configure_stream), 0
    ).size == (
        150,
        400,
    )


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".avi"])
def test_frames_are_correct_in_any_read_order(tmp_path, suffix):
    path = write_counter_video(tmp_path / f"a{suffix}")
    indexes = [*range(0, 60, 7), 59, 59, 0, *np.random.default_rng(0).integers(60, size=30).tolist()]
    assert [read_frame_index(path, index / 5) for index in indexes] == indexes
    assert read_frame_index(path, 13) == 59 and read_frame_index(path, 0.3) == 2


def test_frames_in_order_open_the_file_once(tmp_path, monkeypatch):
    path, opened_paths, av_open = write_counter_video(tmp_path / "a.mp4"), [], av.open
    monkeypatch.setattr(av, "open", lambda name, **options: opened_paths.append(name) or av_open(name, **options))
    assert [read_frame_index(path, second) for second in range(12)] == list(range(0, 60, 5))
    assert opened_paths == [str(path)]


def test_idle_decoder_is_closed(tmp_path, monkeypatch):
    monkeypatch.setattr(video, "DECODER_IDLE_TIMEOUT", 0.01)
    read_video_frame(write_counter_video(tmp_path / "a.mp4"), 0)
    deadline = time.monotonic() + 10
    while video._decoder_cache._decoder is not None:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_replaced_file_is_reopened(tmp_path):
    assert read_video_frame(write_counter_video(tmp_path / "a.mp4"), 0).size == (32, 32)
    assert read_video_frame(write_video(tmp_path / "a.mp4", [render_test_image(0)]), 0).size == (200, 150)


def test_unstitched_video_is_rejected(tmp_path, shared_data):
    dual = write_video(tmp_path / "a.mp4", [Image.open(shared_data / "cases" / "dual-fisheye" / "dual.jpg")])
    single = write_video(tmp_path / "b.mp4", [render_test_image(0).resize((64, 64))]).rename(tmp_path / "b.insv")
    for path in (dual, single):
        with pytest.raises(FileError, match="unstitched"):
            list(read_source(path, require_positions=False))
