"""Loading the retrieval method that a database stores, and copying its fitted model to a new database."""

from pathlib import Path
from typing import Any

import torch

from core.common.errors import FileError, SightlineError
from core.common.progress import Task
from core.database.build_config import read_build_config
from core.database.reader import DatabaseReader
from core.database.writer import DatabaseWriter, acquire_write_lock, create_database
from core.features.device import DeviceConfig
from core.features.weights import hash_weights
from core.methods.base import RetrievalMethod
from core.methods.registry import instantiate_method, load_weights


def copy_model(source_path: Path, path: Path, *, has_positions: bool) -> None:
    """Create an empty database at `path` with the fitted model of the database at `source_path`.

    A build then fills it without fitting, as the MFC paper does with a whitening that was learned on other images.
    """
    reader = DatabaseReader(source_path)
    if not (model := reader.read_model()):
        raise FileError(source_path, "it has no fitted model yet. Resume its build first")
    with acquire_write_lock(path):
        if path.exists():
            raise FileError(path, "it exists already. Name a new database")
        config = read_build_config(reader)
        create_database(
            path, method=config.method, settings=config.settings, positions=has_positions, layout=config.layout
        )
        DatabaseWriter(path).set_model(
            model, **{key: reader.read_meta(key) for key in ("backbone", "weights_sha256", "fitted_views")}
        )


def load_method(reader: DatabaseReader, device_config: DeviceConfig) -> Task[RetrievalMethod[Any]]:
    """Return the method of the database with its weights loaded, and with its fitted model if there is one."""
    name, settings = reader.read_meta("method"), reader.read_meta("settings")
    try:
        method = instantiate_method(str(name), settings, device_config)
    except SightlineError as error:
        raise FileError(reader.path, str(error)) from None
    yield from load_weights(method)
    if reader.read_meta("weights_sha256") not in (None, hash_weights(method.weights_path)):
        raise FileError(
            reader.path,
            f"it was built with other {method.backbone} weights than {method.weights_path}, "
            "so its results would be wrong. Name the directory with the original weights, or build the database again.",
        )
    method.model = {
        name: torch.from_numpy(array).to(device_config.device) for name, array in reader.read_model().items()
    }
    return method
