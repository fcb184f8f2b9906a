"""Corrections to the list of files that PyInstaller bundles."""

import os
import re
import subprocess
import sys
from pathlib import Path

Entry = tuple[str, str, str]  # A PyInstaller TOC entry: the destination name, the source path and the type code.

UNUSED_MODULES = [
    "gmpy2",
    "readline",
    "tkinter",
    "triton",
    # These would bring every QML plug-in, some of which are GPL only.
    "PySide6.QtQml",
    "PySide6.QtQuick",
    "PySide6.QtQuickWidgets",
]
UNUSED_FILES = re.compile(
    r"""
    direct_url\.json  # It contains a path on the build machine.
    | qtwebengine_devtools | qtwebengine_locales/(?!en-US) | PySide6/(Qt/)?translations/[^/]*\.qm
    | plugins/(egldeviceintegrations|generic|position|printsupport|qmltooling)/
    | (?i:virtualkeyboard|eglfs) | qgtk3 | qpdf | Qt6?(Pdf|SerialPort) | qlinuxfb | qvnc | qminimalegl | qvkkhrdisplay
    | ^torch/(include|share|test)/ | \.chk$
    """,
    re.VERBOSE,
)
# Small, stable, and absent from many desktops. The system's other libraries have to match its own drivers and fonts.
BUNDLED_SYSTEM_LIBRARIES = re.compile(r"libxcb-(cursor|icccm|image|keysyms|render-util|util)\.so|libxkbfile\.so")


def list_mkl_kernels() -> list[tuple[str, str]]:
    """Return the CPU-specific kernels that conda's MKL loads with dlopen, which PyInstaller cannot detect."""
    kernel = re.compile(r"libmkl_(vml_\w+|def|mc3|avx\d+)\.so\.\d+")
    return [
        (str(path), ".") for path in sorted(Path(sys.prefix, "lib").glob("libmkl_*")) if kernel.fullmatch(path.name)
    ]


def filter_entries(entries: list[Entry]) -> list[Entry]:
    entries = [entry for entry in entries if not UNUSED_FILES.search(Path(entry[0]).as_posix())]
    if sys.platform == "linux":
        entries = [
            entry for entry in entries if not is_system_library(entry) or BUNDLED_SYSTEM_LIBRARIES.match(entry[0])
        ]
        entries = _symlink_duplicates(entries + _find_conda_libraries(entries))
    return _remove_broken_links(entries)


def is_system_library(entry: Entry) -> bool:
    return entry[2] == "BINARY" and not entry[1].startswith((sys.prefix, sys.base_prefix))


def _find_conda_libraries(entries: list[Entry]) -> list[Entry]:
    """Return the conda libraries that `entries` link to but lack.

    PyInstaller keeps one library per name. If Qt requests it first, that is the system's, too old for conda's Python.
    """
    binaries = [source for _, source, kind in entries if kind in ("BINARY", "EXTENSION")]
    ldd_output = subprocess.run(["ldd", *binaries], capture_output=True, text=True).stdout
    dependencies = {(name, os.path.normpath(path)) for name, path in re.findall(r"(\S+) => (/.+) \(0x", ldd_output)}
    bundled_names, conda_directory = {entry[0] for entry in entries}, Path(sys.prefix, "lib")
    return [
        (name, path, "BINARY")
        for name, path in dependencies
        if Path(path).parent == conda_directory and name not in bundled_names
    ]


def _symlink_duplicates(entries: list[Entry]) -> list[Entry]:
    """Replace the other names of a conda library by symlinks. Two loaded copies of OpenMP oversubscribe the CPU."""
    first_names: dict[Path, str] = {}
    result = []
    for name, source, kind in sorted(entries, key=lambda entry: (entry[0].count("/"), entry[0])):
        if kind == "BINARY" and (original := first_names.setdefault(Path(source).resolve(), name)) != name:
            source, kind = os.path.relpath(original, Path(name).parent), "SYMLINK"
        result.append((name, source, kind))
    return result


def _remove_broken_links(entries: list[Entry]) -> list[Entry]:
    bundled_paths = {bundled_path for name, _, _ in entries for bundled_path in (Path(name), *Path(name).parents)}
    return [
        (name, source, kind)
        for name, source, kind in entries
        # A link inside a macOS framework goes through other links.
        if kind != "SYMLINK" or "Versions/Current" in source or _resolve_link(name, source) in bundled_paths
    ]


def _resolve_link(link: str, target: str) -> Path:
    return Path(os.path.normpath(Path(link).parent / target))
