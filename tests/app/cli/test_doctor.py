import shutil
import subprocess
import sys

import pytest
from PIL import Image

from app.diagnostics import library_checks
from app.diagnostics.map_check import DOT_COLOR, check_map
from core.common.errors import SightlineError
from core.features import weights

BACKBONE = "vit_small_patch14_reg4_dinov2.lvd142m"
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="about Linux's libraries and displays")


def parse_statuses(process):
    return {line.split()[0]: line.split()[1] for line in process.stdout.splitlines() if not line.startswith(" ")}


def test_doctor_passes_and_saves_screenshot_on_working_installation(run_sightline, tmp_path):
    process = run_sightline("doctor", "--screenshot", tmp_path / "map.png")
    assert (process.exit_code, parse_statuses(process)) == (
        0,
        {"Device": "ok", "Weights": "ok", "Qt": "ok", "Map": "ok"},
    ), process.stdout
    counts = {color: count for count, color in Image.open(tmp_path / "map.png").convert("RGB").getcolors(10**6)}
    assert 1000 < counts[DOT_COLOR] < 1300  # A disc of radius 20.


@linux_only
def test_doctor_reports_each_failure_with_fix(run_sightline, tmp_path, monkeypatch):
    (tmp_path / f"{BACKBONE}.safetensors").write_bytes(b"half a download")
    monkeypatch.setenv("QT_QPA_PLATFORM", "no-such-platform")  # Qt aborts.
    process = run_sightline("doctor", "--device", "cuda:99", "--weights", tmp_path)
    assert (process.exit_code, parse_statuses(process)) == (
        1,
        {"Device": "FAILED", "Weights": "FAILED", "Qt": "ok", "Map": "FAILED"},
    )
    for hint in ("--device cpu", "Download it again", "unset QT_QPA_PLATFORM"):
        assert hint in process.stdout


def test_map_check_fails_when_page_draws_nothing(monkeypatch):
    monkeypatch.setenv("QTWEBENGINE_CHROMIUM_FLAGS", "--disable-gpu --blink-settings=scriptEnabled=false")
    with pytest.raises(SightlineError, match=r"(?s)stayed blank.*graphics driver"):
        check_map(timeout_s=3)


@linux_only
@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_doctor_names_missing_library(run_sightline, tmp_path, monkeypatch):
    def compile_library(name, *links):
        command = ["cc", "-shared", f"-Wl,-soname,{name},--no-as-needed", "-o", name, *links, "-xc", "/dev/null"]
        subprocess.run(command, cwd=tmp_path, check=True)
        return tmp_path / name

    plugin = compile_library("plugin.so", compile_library("libgone.so.1"))
    (tmp_path / "libgone.so.1").unlink()
    monkeypatch.setattr(library_checks, "_list_qt_binaries", lambda: [plugin])
    process = run_sightline("doctor", "--weights", tmp_path)
    assert (process.exit_code, parse_statuses(process)["Qt"]) == (1, "FAILED")
    assert "Missing: libgone.so.1\n" in process.stdout
    assert "Fix Qt first" in process.stdout


def test_install_hint_maps_libraries_to_packages():
    hint = library_checks.format_install_hint(["libnss3.so", "libsmime3.so", "libxcb-cursor.so.0"])
    assert "sudo apt install libnss3 libxcb-cursor0\n" in hint


def test_bundled_weights_precede_cache_but_not_weights_directory(tmp_path, monkeypatch):
    bundled_path = tmp_path / "weights" / f"{BACKBONE}.safetensors"
    bundled_path.parent.mkdir()
    bundled_path.touch()
    monkeypatch.setattr(weights, "get_resource_path", tmp_path.joinpath)
    assert weights.find_local_weights(BACKBONE, None) == bundled_path
    assert weights.find_local_weights(BACKBONE, tmp_path / "mine") is None
