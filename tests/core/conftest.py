import shutil

import pytest

from tests.support.synthetic_images import build_fast_database, write_images


@pytest.fixture(scope="session")
def shared_small_database(tmp_path_factory, device_config):
    """The path of a database of six images, which are in `photos` beside it. Tests must not modify either."""
    directory = tmp_path_factory.mktemp("small")
    build_fast_database(directory / "small.sightline", [write_images(directory / "photos", range(6))], device_config)
    return directory / "small.sightline"


@pytest.fixture
def small_database(shared_small_database, tmp_path):
    """The path of a modifiable copy of `shared_small_database`. The original images are still shared."""
    return shutil.copy(shared_small_database, tmp_path / "small.sightline")


@pytest.fixture
def small_sample(monkeypatch):
    """Reduce the sample and commit sizes, so that a dozen images pass through every stage of a large build."""
    monkeypatch.setattr("core.methods.dino.Dino.sample_size", 4)
    monkeypatch.setattr("core.indexing.index_images.COMMIT_VIEW_COUNT", 2)
