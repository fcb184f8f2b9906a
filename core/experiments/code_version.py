"""The identity of the code that computes an experiment's checkpoints."""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path

import core
from resources import get_resource_path


@cache
def compute_code_version() -> str:
    """Return a hash of the release number, `core`'s source files and the shipped model data.

    A checkout changes without a new release number, and an installed program has no source files, so it takes both.
    """
    data_files = (path for path in get_resource_path("").glob("*") if path.suffix in (".json", ".safetensors"))
    digest = hashlib.sha256(version("sightline").encode())
    for path in sorted([*Path(core.__file__).parent.rglob("*.py"), *data_files]):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]
