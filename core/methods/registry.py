"""The retrieval methods by name, and their construction and loading."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from core.common.errors import SightlineError
from core.common.progress import Progress, Task
from core.features.device import DeviceConfig
from core.features.weights import fetch_weights
from core.methods.anyloc import AnyLoc
from core.methods.base import RetrievalMethod
from core.methods.delf import Delf
from core.methods.dino import Dino
from core.methods.dino_base import DinoBase
from core.methods.mac import Mac
from core.methods.mfc import Mfc
from core.methods.netvlad import NetVlad
from core.methods.neural_codes import NeuralCodes
from core.methods.onnx import Onnx
from core.methods.rmac import RMac
from core.methods.spoc import Spoc

_METHOD_TYPES: list[type[RetrievalMethod[Any]]] = [
    Dino,
    DinoBase,
    Delf,
    Mfc,
    AnyLoc,
    NetVlad,
    RMac,
    Mac,
    Spoc,
    NeuralCodes,
    Onnx,
]
METHODS = {method_type.name: method_type for method_type in _METHOD_TYPES}


def create_method(name: str, settings: Mapping[str, Any], device_config: DeviceConfig) -> RetrievalMethod[Any]:
    """Return the method `name` with the user's `settings`, without weights or a fitted model."""
    return instantiate_method(name, settings, device_config, is_user_input=True)


def instantiate_method(
    name: str, settings: Mapping[str, Any], device_config: DeviceConfig, *, is_user_input: bool = False
) -> RetrievalMethod[Any]:
    """Return the method `name`, or raise `SightlineError` if `name` or `settings` is invalid.

    `is_user_input` allows `settings` to name local files, so it must be False for the settings of a database.
    """
    method_type = _get_method_type(name)
    try:
        settings = method_type.resolve_user_settings(settings) if is_user_input else settings
        return method_type(method_type.settings_type.model_validate(settings), device_config)
    except ValidationError as error:
        messages = "; ".join(f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors())
        setting_names = ", ".join(method_type.settings_type.get_field_names())
        raise SightlineError(f"Bad settings for {name}: {messages}. Its settings are: {setting_names}.") from None


def load_weights(method: RetrievalMethod[Any]) -> Task[RetrievalMethod[Any]]:
    """Fetch the weights and load the resources of `method`, and return it ready for `extract_features`."""
    method.weights_path = yield from fetch_weights(method.backbone, method.device_config.weights_directory)
    method.load_resources()
    if method.notice:
        yield Progress("Loading the model", notice=method.notice)
    return method


def _get_method_type(name: str) -> type[RetrievalMethod[Any]]:
    if name not in METHODS:
        raise SightlineError(f"There is no method {name!r}. Choose from: {', '.join(METHODS)}.")
    return METHODS[name]
