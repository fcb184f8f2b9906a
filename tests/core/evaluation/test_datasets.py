from collections import Counter
from pathlib import Path

import pytest

from core.common.errors import FileError
from core.common.progress import run_task
from core.evaluation.dataset_loading import EvaluationConfig, read_dataset
from core.evaluation.datasets import OxfordDataset, get_panorama_key
from core.evaluation.protocols import Protocol
from core.sources.dispatch import read_source
from core.sources.record import ImageRecord
from core.sources.source import SourceConfig

IMAGES = [Path(f"{name}.jpg") for name in "abjx"]


def write_ground_truth(directory, query="oxc1_a 1 2 30.5 40", good="a", ok="b", junk="j"):
    for kind, text in {"query": query, "good": good, "ok": ok, "junk": junk}.items():
        if text is not None:
            (directory / f"tower_1_{kind}.txt").write_text(f"{text}\r\n", "utf-8-sig")
    return directory


def test_oxford_dataset_has_full_and_cropped_queries(tmp_path):
    dataset = run_task(
        read_dataset(SourceConfig.from_location(write_ground_truth(tmp_path)), IMAGES, EvaluationConfig())
    )
    assert [query.box for query in dataset.queries] == [None, (1, 2, 30.5, 40)]
    ranked = [ImageRecord(Path(f"{name}.jpg"), None, None) for name in "ajxb"]
    expected = pytest.approx(79.167, abs=1e-3)
    assert [dataset.score_ranking(query, ranked) for query in dataset.queries] == [
        {"mAP full": expected},
        {"mAP cropped": expected},
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"query": "a 1 2 3"}, "four numbers"),
        ({"query": "a 1 2 3 nan"}, "four numbers"),
        ({"query": "z 1 2 3 4"}, "not among the references"),
        ({"good": "", "ok": ""}, "are empty"),
        ({"junk": None}, "tower_1_junk.txt"),
    ],
)
def test_oxford_dataset_reports_invalid_ground_truth(tmp_path, change, message):
    with pytest.raises(FileError, match=message):
        OxfordDataset(write_ground_truth(tmp_path, **change), IMAGES)


def test_read_dataset_detects_oxford_and_ukb_protocols(shared_data):
    images = (shared_data / "oxford" / "images").glob("*.jpg")
    oxford = run_task(
        read_dataset(SourceConfig.from_location(shared_data / "oxford" / "gt"), images, EvaluationConfig())
    )
    assert (oxford.protocol, len(oxford.queries)) == (Protocol.OXFORD, 70)
    left, top, right, bottom = oxford.queries[1].box
    assert oxford.queries[1].load_views(64)[0].image.size == pytest.approx((right - left, bottom - top), abs=1)

    ukb = run_task(read_dataset(SourceConfig.from_location(shared_data / "ukbench"), [], EvaluationConfig()))
    assert (ukb.protocol, len(ukb.queries)) == (Protocol.UKB, 200)
    assert ukb.queries[6].positives == {f"ukbench0000{number}" for number in (4, 5, 6, 7)}


def test_panorama_key_groups_twelve_tokyo_views(shared_data):
    source = SourceConfig.from_location(shared_data / "formats" / "tokyo247.mat").with_options(crs="EPSG:32654")
    assert EvaluationConfig().detect_protocol(source.path) == Protocol.TOKYO
    assert set(Counter(map(get_panorama_key, read_source(source))).values()) == {12}
