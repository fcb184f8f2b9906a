"""Collecting the licences of all bundled components."""

import json
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from importlib.metadata import Distribution, distributions
from pathlib import Path
from typing import NamedTuple

from contents import Entry, is_system_library

LICENCE_FILE = re.compile(r"(?i)(licen[cs]e|copying|notice|thirdpartynotices)(?!.*\.pyc?$)")


class Component(NamedTuple):
    name: str
    version: str
    licence: str
    texts: list[Path]


def collect_licences(entries: list[Entry], output_directory: Path) -> list[Entry]:
    """Write the licence texts of `entries` and an index to `output_directory`, and return those files as entries."""
    shutil.rmtree(output_directory, ignore_errors=True)
    shutil.copytree(Path(__file__).with_name("licences"), output_directory)
    sources = {Path(source).resolve() for _, source, kind in entries if kind != "SYMLINK" and source}
    components: dict[str, Component] = {}
    for component in (
        *_iterate_conda_packages(sources),
        *_iterate_python_distributions(sources),
        *_iterate_debian_packages(entries),
    ):
        components[component.name.lower().replace("_", "-")] = component
    with (output_directory / "README.txt").open("a", encoding="utf-8") as index:
        for key, (name, version, licence, texts) in sorted(components.items()):
            index.write(f"{name} {version}: {licence}{'' if texts else ' (its package includes no licence text)'}\n")
            for number, text in enumerate(texts, 1):
                (output_directory / key).mkdir(exist_ok=True)
                shutil.copyfile(text, output_directory / key / f"{number}-{text.name}")
    return [
        (str(path.relative_to(output_directory.parent)), str(path), "DATA")
        for path in output_directory.rglob("*")
        if path.is_file()
    ]


def _iterate_python_distributions(sources: set[Path]) -> Iterator[Component]:
    for package in distributions():
        files = [Path(str(file.locate())) for file in package.files or []]
        if package.name == "sightline" or (package.read_text("INSTALLER") or "").strip() == "conda":
            continue
        if any(file.resolve() in sources for file in files):
            texts = [file for file in files if LICENCE_FILE.match(file.name) or file.parent.name == "licenses"]
            texts = [text for text in texts if text.is_file() and text.suffix not in (".py", ".pyc")]
            yield Component(package.name, package.version, _get_declared_licence(package), texts)


def _get_declared_licence(package: Distribution) -> str:
    metadata = package.metadata
    classifiers = [line.split(" :: ")[-1] for line in metadata.get_all("Classifier", []) if line.startswith("License")]
    free_text = metadata.get("License", "").strip().partition("\n")[0]
    return metadata.get("License-Expression") or ", ".join(classifiers) or free_text or "see its directory"


def _iterate_conda_packages(sources: set[Path]) -> Iterator[Component]:
    prefix = Path(sys.prefix).resolve()
    for record in prefix.glob("conda-meta/*.json"):
        package = json.loads(record.read_text(encoding="utf-8"))
        if any(prefix / file in sources for file in package["files"]):
            texts = Path(package["extracted_package_dir"], "info", "licenses").rglob("*")
            yield Component(
                package["name"], package["version"], package["license"], sorted(filter(Path.is_file, texts))
            )


def _iterate_debian_packages(entries: list[Entry]) -> Iterator[Component]:
    for name, _, _ in filter(is_system_library, entries if sys.platform == "linux" else []):
        package = subprocess.check_output(["dpkg-query", "--search", f"*/{name}"], text=True).partition(":")[0]
        version = subprocess.check_output(["dpkg-query", "--show", "--showformat=${Version}", package], text=True)
        yield Component(package, version, "see its directory", [Path("/usr/share/doc", package, "copyright")])
