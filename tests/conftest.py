"""Fixtures that use the real model, SQLite and the command line."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass

import pytest
from filelock import FileLock
from hypothesis import settings

from tests.support.real_datasets import DATA_DIRECTORY, ROOT
from tests.support.small_scene import BACKBONE

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ.setdefault("QTWEBENGINE_CHROMIUM_FLAGS", "--disable-gpu")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

CONNECTION_LOGGING_SCRIPT = """
import sys, main
sys.addaudithook(lambda event, args: event in ("socket.connect", "socket.getaddrinfo") and print(event, args))
main.main()
"""


@pytest.fixture(autouse=True)
def isolated_home(tmp_path_factory, monkeypatch):
    """Set an empty SIGHTLINE_HOME, so that no test reads the settings of the user or of another test."""
    monkeypatch.setenv("SIGHTLINE_HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture(scope="session", autouse=True)
def heif_plugin():
    """Tests write HEIF files before the product opens its first image, which is when it registers the plugin."""
    from core.imaging.decode import configure_pillow

    configure_pillow()


@pytest.fixture(scope="session")
def shared_data():
    if not DATA_DIRECTORY.is_dir():
        pytest.skip("the real datasets are not in ../shared/data")
    return DATA_DIRECTORY


@pytest.fixture(scope="session")
def device_config():
    from core.features.device import select_device

    return select_device()


@pytest.fixture(scope="session")
def demo_home(tmp_path_factory):
    """The SIGHTLINE_HOME in which `sightline demo` ran, once for all xdist workers. Its stdout is in output.txt."""
    from core.common.progress import run_task
    from core.features.weights import fetch_weights

    base = tmp_path_factory.getbasetemp()
    home = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "demo"
    with FileLock(home.with_suffix(".lock")):
        if not (home / "output.txt").exists():
            run_task(fetch_weights(BACKBONE, None))
            # The other workers are blocked on the lock, so this process can use their cores.
            environment = os.environ | {"SIGHTLINE_HOME": str(home), "OMP_NUM_THREADS": str(min(os.cpu_count(), 4))}
            command = [sys.executable, "-c", CONNECTION_LOGGING_SCRIPT, "demo", "--no-window"]
            (home / "output.txt").write_bytes(subprocess.check_output(command, cwd=ROOT, env=environment))
    return home


@pytest.fixture(scope="session")
def town_database(demo_home):
    """The path of the demo database. All tests share it, so copy it before modifying it."""
    return next(demo_home.rglob("*.sightline"))


@pytest.fixture(scope="session")
def town_manifest(town_database):
    """The CSV manifest of the synthetic town's 110 references, which are in the directory with the same stem."""
    return town_database.with_name("references.csv")


@pytest.fixture(scope="session")
def town_query_paths(tmp_path_factory):
    """The paths of the demo's query images by name. Their manifest is `<their directory>.csv`."""
    from core.common.progress import run_task
    from core.demo.dataset import QUERY_SPECS, write_images

    directory = tmp_path_factory.mktemp("queries") / "photos"
    run_task(write_images(directory, QUERY_SPECS))
    return {name: directory / f"{name}.jpg" for name in QUERY_SPECS}


@pytest.fixture(scope="session")
def town_localizer(town_database, device_config):
    from core.common.progress import run_task
    from core.localization.localizer import load_localizer

    return run_task(load_localizer(town_database, device_config))


@dataclass
class CommandResult:
    exit_code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return [json.loads(line) for line in self.stdout.splitlines()]


@pytest.fixture
def run_sightline(capsys, monkeypatch):
    """Return a function that runs the command line in this process, which avoids importing torch for every call."""
    from main import main

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["sightline", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main()
        return CommandResult(exit_info.value.code or 0, *capsys.readouterr())

    return run_command


@pytest.fixture
def run_sightline_process():
    """Return a function that runs the command line in a subprocess. Keyword arguments are environment variables."""

    def run_command(*arguments, **environment):
        command = [sys.executable, ROOT / "main.py", *map(str, arguments)]
        process = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, timeout=600)
        return CommandResult(process.returncode, process.stdout, process.stderr)

    return run_command
