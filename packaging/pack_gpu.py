"""Pack the engine, its tests and its benchmarks for an offline GPU host: python packaging/pack_gpu.py OUTPUT_DIRECTORY

The host needs Python 3.12 with torch, timm, OpenCV, scikit-learn and pytest. There, `. OUTPUT_DIRECTORY/activate.sh`
installs the other libraries and changes to the source tree. Copy the datasets to OUTPUT_DIRECTORY/shared/data, and
the Hugging Face cache to OUTPUT_DIRECTORY/hub.
"""

import ast
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SOURCES = ("app", "core", "resources", "tests", "main.py", "pyproject.toml")
REQUIREMENTS = (
    "defusedxml",
    "pillow-heif",
    "platformdirs",
    "py360convert",
    "pydantic",
    "pygeomag",
    "pyproj",
    "SQLAlchemy",
)
PREINSTALLED = ("numpy", "pillow", "scipy")
ACTIVATE = """\
cd "$(dirname "${BASH_SOURCE[0]}")"
[ -d site ] || python3 -m pip install -q --no-index --no-deps --no-compile --target site wheels/*.whl
export PYTHONPATH="$PWD/sightline:$PWD/site" HF_HUB_CACHE="$PWD/hub" HF_HUB_OFFLINE=1
cd sightline
"""


def backport_module(source: str) -> str:
    """Return Python 3.12 source. Annotations become lazy, `map` loses `strict`, and `except` gets parentheses."""
    module = ast.parse(source)
    for node in ast.walk(module):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "map":
            node.keywords = []
    module.body.insert(ast.get_docstring(module) is not None, ast.parse("from __future__ import annotations").body[0])
    return ast.unparse(module)


def copy_sources(destination: Path) -> None:
    shutil.rmtree(destination, ignore_errors=True)
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard", *SOURCES]
    for name in subprocess.check_output(command, cwd=ROOT, text=True).splitlines():
        source, target = ROOT / name, destination / name
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_file():
            target.write_bytes(
                backport_module(source.read_text("utf-8")).encode() if name.endswith(".py") else source.read_bytes()
            )


def download_wheels(destination: Path) -> None:
    platforms = [f"--platform=manylinux{tag}_x86_64" for tag in ("_2_28", "_2_27", "_2_26", "_2_17", "2014")]
    options = ["--quiet", "--only-binary=:all:", "--python-version=3.12", *platforms, f"--dest={destination}"]
    subprocess.run([sys.executable, "-m", "pip", "download", *options, *REQUIREMENTS], check=True)
    for name in PREINSTALLED:
        for wheel in destination.glob(f"{name}-*.whl"):
            wheel.unlink()


def main() -> None:
    output_directory = Path(sys.argv[1])
    copy_sources(output_directory / "sightline")
    if not (output_directory / "wheels").exists():
        download_wheels(output_directory / "wheels")
    (output_directory / "activate.sh").write_text(ACTIVATE)


if __name__ == "__main__":
    main()
