"""`evaluate`, `compare` and `ablate` on the command line."""

import csv
import shutil

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from core.database.reader import DatabaseReader
from core.features.backbones.convnets import ConvNet
from tests.support.real_datasets import read_manifest_rows, write_manifest
from tests.support.small_scene import write_crops, write_two_street_manifest
from tests.support.synthetic_images import write_images

MAC_METHOD = "mac:max_side=96"


def read_table(directory, pattern):
    (path,) = directory.glob(f"{pattern}*.csv")
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def query_manifest(town_query_paths):
    return town_query_paths["evening-street"].parent.with_suffix(".csv")


@pytest.fixture
def extracted_images(monkeypatch):
    """The images that have been passed to a convolutional backbone."""
    recorded_images, extract = [], ConvNet.extract_features

    def record_extraction(self, images, sizes):
        recorded_images.extend(image for image in images if image.getbbox())  # The warm-up image is black.
        return extract(self, images, sizes)

    monkeypatch.setattr(ConvNet, "extract_features", record_extraction)
    return recorded_images


def test_evaluate_counts_recall_and_explains_failures(run_sightline, town_database, query_manifest, tmp_path):
    correct_row, displaced_row, _ = read_manifest_rows(query_manifest)
    (corrupt_path := tmp_path / "broken.jpg").write_text("not a picture")
    rows = [
        correct_row,
        (displaced_row[0], displaced_row[1] + 0.1, *displaced_row[2:]),
        (corrupt_path, *correct_row[1:]),
    ]
    process = run_sightline("evaluate", town_database, write_manifest(tmp_path / "queries.csv", rows), "--json")
    (result,) = process.json
    assert (result["queries"], result["skipped"], "broken.jpg" in process.stderr) == (2, 1, True)
    assert (result["recall"]["1"], result["recall"]["20"]) == (50, 50)
    assert {category: image_paths for category, image_paths in result["failures"].items() if image_paths} == {
        "no coverage": [str(displaced_row[0])]
    }
    assert [sum(counts[key] for counts in result["verdicts"].values()) for key in ("queries", "right")] == [2, 1]
    assert "100.0" in run_sightline("evaluate", town_database, tmp_path / "queries.csv", "--radius", 20_000).stdout


def test_evaluate_warns_when_queries_are_references(run_sightline, town_database, town_manifest, tmp_path):
    manifest = write_manifest(tmp_path / "own.csv", read_manifest_rows(town_manifest)[:1])
    assert "in the database themselves" in run_sightline("evaluate", town_database, manifest).stderr


def test_compare_extracts_once_per_backbone_and_resumes(
    run_sightline, town_manifest, tmp_path, extracted_images, monkeypatch
):
    monkeypatch.setattr("core.experiments.cost.TIMING_SAMPLE_SIZE", 1)
    references = write_two_street_manifest(town_manifest, tmp_path / "references.csv")
    *covered, uncovered = write_crops(references, tmp_path)
    queries = write_manifest(tmp_path / "queries.csv", [*covered, (uncovered[0], uncovered[1] + 0.005, *uncovered[2:])])
    command = (
        "compare",
        references,
        queries,
        "--radius",
        1,
        "--out",
        tmp_path,
        "--method",
        MAC_METHOD,
        "--method",
        "rmac:max_side=96",
    )
    first = run_sightline(*command)
    assert first.exit_code == 0, first.stderr
    timed_count = 4  # A reference and a query for each method, never from the cache.
    assert len(extracted_images) == 12 + 4 + timed_count
    report = tmp_path / "compare"
    mac, _ = table = read_table(report, "with-verification")
    assert float(mac["R@1 low"]) < float(mac["R@1"]) == 75 < float(mac["R@1 high"])
    assert read_table(report, "cost")[0]["Bytes in memory"] == "1024"
    assert Image.open(report / "recall-curves-with-verification.png").width > 500

    shutil.rmtree(tmp_path / "features")
    extracted_images.clear()
    run_sightline(*command)
    assert (len(extracted_images), read_table(report, "with-verification")) == (timed_count, table)
    run_sightline(*command, "--radius", 2000)
    assert read_table(report, "with-verification")[0]["R@1"] == "100.0"

    extracted_images.clear()
    monkeypatch.setattr("core.experiments.experiment.compute_code_version", lambda: "upgraded")
    run_sightline(*command)
    assert len(extracted_images) == 12 + 4 + timed_count
    assert all(entry.name.endswith("-upgraded") for entry in (tmp_path / "features").iterdir())


def test_compare_reads_queries_from_dbstruct(run_sightline, town_manifest, town_query_paths, tmp_path):
    references = sorted(town_manifest.with_suffix("").glob("street4-*-out.jpg"))
    eastings = [float(path.name[8:11]) for path in references]
    fields = {
        "dbImageFns": np.array([path.name for path in references], object),
        "utmDb": np.array([eastings, [0] * len(eastings)]) + np.array([[585_000], [4_477_000]]),
        "qImageFns": np.array(["overcast-street.jpg", "evening-street.jpg"], object),
        "utmQ": np.array([[585_090.0, 586_000], [4_477_000, 4_477_000]]),
    }
    savemat(dbstruct_path := tmp_path / "pitts.mat", {"dbStruct": fields})
    directory_options = "--images", references[0].parent, "--query-images", town_query_paths["evening-street"].parent
    process = run_sightline(
        "compare", dbstruct_path, "--crs", "EPSG:32617", *directory_options, "--method", MAC_METHOD, "--out", tmp_path
    )
    assert process.exit_code == 0, process.stderr
    assert read_table(tmp_path / "compare", "with-verification")[0]["R@1"] == "50.0"


def test_ablate_delf_trains_attention_and_matches_evaluate(run_sightline, town_manifest, tmp_path):
    rows = [row for row in read_manifest_rows(town_manifest) if row[0].match("street[245]-*")]
    references = write_manifest(tmp_path / "references.csv", rows)
    queries = write_images(tmp_path / "queries", [index for index in range(30) if index % 5 in (1, 3, 4)])
    radius = "--radius", 7  # References are 12 m apart, so only the nearest one counts.
    process = run_sightline("ablate", "delf", references, queries, "--set=max_side=96", *radius, "--out", tmp_path)
    assert process.exit_code == 0, process.stderr
    first, second = (read_table(tmp_path / "ablate-delf", f"table-{number}") for number in (1, 2))
    assert (len(first), len(second)) == (8, 12)
    (database,) = (tmp_path / "runs").glob("delf-*.sightline")
    model = DatabaseReader(database).read_model()
    assert model["attention.hidden"].shape[1] == 512
    assert np.abs(model["attention.hidden_bias"]).max() > 0.01  # It starts at zero.

    (evaluation,) = run_sightline("evaluate", database, queries, *radius, "--json").json
    similarity, inliers, _ = second[-3:]
    assert evaluation["recall"]["1"] >= 80  # A random order gives about 2.
    for rank in evaluation["recall"]:
        assert float(inliers[f"R@{rank}"]) == pytest.approx(evaluation["recall"][rank])
        assert float(similarity[f"R@{rank}"]) == pytest.approx(evaluation["signature_recall"][rank])


def test_ablate_mfc_writes_tables_for_ukbench(run_sightline, shared_data, town_query_paths, tmp_path):
    (directory := tmp_path / "ukbench").mkdir()
    for image_path in sorted((shared_data / "ukbench").iterdir())[:20]:
        shutil.copy(image_path, directory)
    options = "--set=max_side=160", "--size=64", "--whiten-on", town_query_paths["evening-street"].parent
    process = run_sightline("ablate", "mfc", directory, *options, "--out", tmp_path)
    assert process.exit_code == 0, process.stderr
    report = tmp_path / "ablate-mfc"
    assert [row["Resizing"] for row in read_table(report, "table-1")] == ["two-fixed 64", "one-fixed 64", "free"]
    assert list(read_table(report, "table-2")[0].values()) == ["100.0", "0.0", "0.0"]
    pyramids = read_table(report, "table-3")
    assert len(pyramids) == 13
    assert float(pyramids[-1]["UKB score"]) > 3.3  # Chance is 1.5.
    assert {row["Curve"] for row in read_table(report, "figure-2")} > {"same set, exact", "other set, shrunk"}


def test_distractors_lower_oxford_map(run_sightline, town_manifest, tmp_path):
    image_paths = sorted(town_manifest.with_suffix("").glob("street4-*-out.jpg"))
    for directory, sources in {"images": image_paths[:2], "more": image_paths[:1], "gt": []}.items():
        (tmp_path / directory).mkdir()
        for index, source in enumerate(sources):
            shutil.copy(source, tmp_path / directory / f"{directory}{index}.jpg")
    for kind, text in {"query": "images0 0 0 480 300", "good": "images0", "ok": "images1", "junk": ""}.items():
        (tmp_path / "gt" / f"street_1_{kind}.txt").write_text(text)

    def measure_full_map(*options):
        run_sightline(
            "compare", tmp_path / "images", tmp_path / "gt", "--method", MAC_METHOD, "--out", tmp_path, *options
        )
        return float(read_table(tmp_path / "compare", "signature")[0]["mAP full"])

    assert measure_full_map() == 100
    (database,) = (tmp_path / "runs").glob("*.sightline")
    assert (
        run_sightline("evaluate", database, tmp_path / "gt", "--json").json[0]["verified"]["mAP cropped"]["value"]
        == 100
    )
    assert measure_full_map("--distractors", tmp_path / "more") < 80


def test_invalid_arguments_are_rejected_before_extraction(
    run_sightline, town_manifest, query_manifest, tmp_path, extracted_images
):
    for arguments, message in (
        (("compare", town_manifest), "Name the queries"),
        (("compare", town_manifest, tmp_path / "gone.csv"), "gone.csv"),
        (("compare", town_manifest, query_manifest, "--method", MAC_METHOD, "--method", "mfc:levels=3"), "levels"),
        (("ablate", "delf", town_manifest, query_manifest, "--size", 800), "only to mfc"),
        (("ablate", "mfc", town_manifest, query_manifest, "--size", 8), "fixed_size"),
    ):
        process = run_sightline(*arguments, "--out", tmp_path)
        assert (process.exit_code, message in process.stderr) == (1, True), process.stderr
    assert not extracted_images
