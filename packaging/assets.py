"""Files that the build downloads or renders."""

from pathlib import Path

from contents import Entry

from core.common.progress import run_task
from resources import get_resource_path


def fetch_default_weights() -> Entry:
    from core.features.device import select_device
    from core.features.weights import fetch_weights
    from core.methods.dino import Dino
    from core.methods.registry import create_method

    backbone = create_method(Dino.name, {}, select_device("cpu")).backbone
    return f"resources/weights/{backbone}.safetensors", str(run_task(fetch_weights(backbone, None)).resolve()), "DATA"


def render_icon(output_path: Path) -> Path:
    """Render the icon as a PNG at `output_path`. PyInstaller converts it to the platform's format."""
    from PySide6.QtCore import QSize
    from PySide6.QtGui import QImageReader

    reader = QImageReader(str(get_resource_path("icon.svg")))
    reader.setScaledSize(QSize(1024, 1024))
    if not reader.read().save(str(output_path)):
        raise SystemExit(f"The icon could not be rendered: {reader.errorString()}")
    return output_path
