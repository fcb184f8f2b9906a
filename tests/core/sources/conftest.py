import pytest

from core.sources.dispatch import read_source
from core.sources.source import SourceConfig
from tests.support.synthetic_images import render_test_image


@pytest.fixture
def read_manifest(tmp_path):
    """Return a function that reads a manifest beside the images a.jpg and b.jpg, which have no metadata."""
    for name in ("a.jpg", "b.jpg"):
        render_test_image(0).save(tmp_path / name)

    def read_manifest(content=None, name="manifest.csv", **options):
        if content is not None:
            (tmp_path / name).write_text(content, encoding="utf-8")
        return list(read_source(SourceConfig.from_location(tmp_path / name).with_options(**options)))

    return read_manifest
