"""The small database and the queries of the contract tests, for other tests that need no build."""

from pathlib import Path

RELEASED_DIRECTORY = Path(__file__).parents[1] / "contracts" / "data"
DATABASE_PATH = RELEASED_DIRECTORY / "town.sightline"  # 11 images and 3 video frames. Copy it before opening it.
QUERY_PATH = RELEASED_DIRECTORY / "accepted.jpg"
OTHER_QUERY_PATH = RELEASED_DIRECTORY / "pinned.jpg"
VIDEO_PATH = RELEASED_DIRECTORY / "walk.mp4"  # Two seconds along the street of the database's video.
