"""Build this platform's installers into dist/. Needs only Python 3.14 and the tools in docs/development.md."""

import argparse
import os
import platform
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import installers

PACKAGING_DIRECTORY = Path(__file__).resolve().parent
ROOT = PACKAGING_DIRECTORY.parent
CPU_LIMIT_MB = 700


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edition", choices=["cpu", "gpu"], default="cpu", help="gpu is for Linux and NVIDIA")
    parser.add_argument("--work", type=Path, default=ROOT / "build", help="the work directory, reused between builds")
    parser.add_argument("--out", type=Path, default=ROOT / "dist")
    parser.add_argument("--draft", action="store_true", help="compress lightly, and ignore the size limit")
    options = parser.parse_args()
    if options.edition == "gpu" and sys.platform != "linux":
        parser.error("the GPU edition is for Linux")

    os.umask(0o022)  # Every user must be able to read what is installed.
    work_directory, output_directory = options.work.resolve() / options.edition, options.out.resolve()
    output_directory.mkdir(parents=True, exist_ok=True)
    python = prepare_environment(work_directory / "env", options.edition)
    path_options = ("--workpath", work_directory / "pyinstaller", "--distpath", work_directory / "frozen")
    run_command(python, "-m", "PyInstaller", "--noconfirm", *path_options, PACKAGING_DIRECTORY / "sightline.spec")

    version = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["version"]
    system = {"linux": "linux", "win32": "windows", "darwin": "macos"}[sys.platform]
    name = f"sightline-{version}-{options.edition}-{system}-{platform.machine().lower()}"
    release = installers.Release(work_directory / "frozen", output_directory, name, version, options.draft)
    for build_installer in installers.BUILDERS_BY_SYSTEM[system]:
        installer = build_installer(release)
        megabytes = installer.stat().st_size / 1e6
        print(f"{installer}: {megabytes:.0f} MB", flush=True)
        if options.edition == "cpu" and not options.draft and megabytes > CPU_LIMIT_MB:
            sys.exit(f"{installer.name} exceeds the CPU edition's limit of {CPU_LIMIT_MB} MB.")


def prepare_environment(directory: Path, edition: str) -> Path:
    """Create the environment in `directory` and return its interpreter. Editions differ in torch and ONNX Runtime."""
    python = directory / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    install_command = (python, "-m", "pip", "install", "--quiet")
    ready_marker = directory / "ready"
    if not ready_marker.exists():
        shutil.rmtree(directory, ignore_errors=True)
        if sys.platform == "linux" and edition == "cpu":
            environment_file = PACKAGING_DIRECTORY / "environment.yml"
            run_command("micromamba", "create", "--yes", "--prefix", directory, "--file", environment_file)
            # The wheels are what the tests run on, and conda's would bring a second MKL front end and X libraries.
            run_command(*install_command, "--force-reinstall", "--no-deps", "numpy", "pillow")
        else:
            run_command(sys.executable, "-m", "venv", directory)
        ready_marker.touch()
    run_command(*install_command, "pyinstaller>=6.16", f"{ROOT}[cluster]")
    if edition == "gpu":  # Both distributions install the package `onnxruntime`.
        run_command(python, "-m", "pip", "uninstall", "--quiet", "--yes", "onnxruntime")
        run_command(*install_command, "--force-reinstall", "--no-deps", "onnxruntime-gpu")
    return python


def run_command(*command: str | Path) -> None:
    # Otherwise, packages from the user's site directory or PYTHONPATH would be bundled.
    subprocess.run(command, check=True, env=os.environ | {"PYTHONNOUSERSITE": "1", "PYTHONPATH": ""})


if __name__ == "__main__":
    try:
        main()
    except (subprocess.CalledProcessError, FileNotFoundError) as error:
        sys.exit(f"{error}\ndocs/development.md lists what the build needs.")
