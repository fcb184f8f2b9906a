"""The real datasets beside the checkout, and the split of their queries into a tuning set and a held-out set."""

import csv
from pathlib import Path

import numpy as np
from scipy.sparse.csgraph import connected_components

from core.geo.geodesy import EnuFrame, compute_pairwise_distances, geodetic_to_ecef

ROOT = Path(__file__).resolve().parents[2]
DATA_DIRECTORY = ROOT.parent / "shared" / "data"


def read_manifest_rows(manifest):
    """Return the (absolute path, lat, lon, heading) rows of the CSV file `manifest`. An unknown heading is ""."""
    with manifest.open(newline="") as file:
        return [
            (
                manifest.parent / row["file"],
                float(row["lat"]),
                float(row["lon"]),
                row["heading"] and float(row["heading"]),
            )
            for row in csv.DictReader(file)
        ]


def write_manifest(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("file", "lat", "lon", "heading"), *rows])
    return path


def group_london_queries_by_street():
    """Return the query rows by street, largest first. A street is a connected component with edges under 100 m."""
    rows = read_manifest_rows(DATA_DIRECTORY / "london" / "queries.csv")
    points = geodetic_to_ecef([row[1] for row in rows], [row[2] for row in rows])
    _, labels = connected_components(compute_pairwise_distances(points, points) < 100)
    order = np.argsort(-np.bincount(labels), kind="stable")
    return [[rows[index] for index in np.flatnonzero(labels == label)] for label in order]


def split_london_queries():
    """Return the query rows under "tuning" and "held-out". Each street is assigned to the currently smaller split."""
    splits = {"tuning": [], "held-out": []}
    for street in group_london_queries_by_street():
        min(splits.values(), key=len).extend(street)
    return splits


def list_gardens_point_rows(traversal):
    """Return rows for the `traversal` "day_left" or "night_right". Frames are 10 m apart, so 25 m means ±2 frames."""
    frame = EnuFrame(-27.4772, 153.0284)
    files = sorted((DATA_DIRECTORY / "gardens-point" / traversal).glob("*.jpg"))
    return [(file, *map(float, frame.to_geodetic([10 * index, 0])), "") for index, file in enumerate(files)]


def split_gardens_point_queries():
    night_rows = list_gardens_point_rows("night_right")
    return {"tuning": night_rows[:100], "held-out": night_rows[100:]}
