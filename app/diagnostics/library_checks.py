"""Checks that the system has the shared libraries that Qt links to."""

import json
import re
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from core.common.errors import SightlineError
from resources import get_resource_path


def check_libraries() -> str:
    """Return the Qt and Chromium versions. Raise `SightlineError` if a shared library is missing."""
    if sys.platform == "linux" and (missing_libraries := find_missing_libraries(_list_qt_binaries())):
        raise SightlineError(format_install_hint(missing_libraries))
    from PySide6.QtCore import QLibraryInfo
    from PySide6.QtWebEngineCore import qWebEngineChromiumVersion

    return f"Qt {QLibraryInfo.version().toString()}, Chromium {qWebEngineChromiumVersion()!s}"


def find_missing_libraries(binaries: Iterable[Path]) -> list[str]:
    """Return every library that `ldd` cannot resolve for `binaries`. An ImportError names only the first."""
    ldd_output = subprocess.run(["ldd", *binaries], capture_output=True, text=True).stdout
    return sorted(set(re.findall(r"(\S+) => not found", ldd_output)))


def format_install_hint(missing_libraries: list[str]) -> str:
    """Return the apt and dnf commands that install `missing_libraries`."""
    package_names = json.loads(get_resource_path("debian_packages.json").read_text())  # The .deb has the same list.
    lines = [f"Missing: {', '.join(missing_libraries)}"]
    if packages := sorted({package_names[name] for name in missing_libraries if name in package_names}):
        lines.append(f"Debian, Ubuntu: sudo apt install {' '.join(packages)}")
    lines.append("Fedora: sudo dnf install " + " ".join(f"'{name}()(64bit)'" for name in missing_libraries))
    return "\n".join(lines)


def _list_qt_binaries() -> list[Path]:
    import PySide6

    qt_directory = Path(PySide6.__file__).parent / "Qt"
    return [qt_directory / "lib/libQt6WebEngineWidgets.so.6", qt_directory / "plugins/platforms/libqxcb.so"]
