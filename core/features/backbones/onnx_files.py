"""The files that make up an ONNX model, and their hash."""

import hashlib
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from core.common.errors import FileError
from core.features.weights import hash_weights


def hash_model(path: Path) -> str:
    """Return the SHA-256 of the file `path`, or, if it has external data files, of all their hashes."""
    hashes = [hash_weights(path)]
    for location in _read_external_locations(path, hashes[0]):
        data_path = path.parent / location
        if Path(location).anchor or ".." in Path(location).parts or not data_path.is_file():
            raise FileError(path, f"its external data file {location!r} is not in its directory")
        hashes.append(hash_weights(data_path))
    return hashlib.sha256(" ".join(hashes).encode()).hexdigest() if len(hashes) > 1 else hashes[0]


@lru_cache(maxsize=16)
def _read_external_locations(path: Path, file_hash: str) -> list[str]:
    """Return the relative paths that the model's tensors name. `file_hash` is part of the cache key."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:  # Such as ONNX Runtime's own format, which has no external data.
        return []
    return sorted(set(_find_locations(model)))


def _find_locations(message: Any) -> Iterator[str]:
    """Tensors occur in initializers, attributes, subgraphs and functions, so every nested message is visited."""
    for field in message.DESCRIPTOR.fields:
        if field.name == "external_data":
            yield from (entry.value for entry in message.external_data if entry.key == "location")
        elif field.message_type and field.is_repeated:
            for child in getattr(message, field.name):
                yield from _find_locations(child)
        elif field.message_type and message.HasField(field.name):
            yield from _find_locations(getattr(message, field.name))
