import shutil

import pytest

from tests.support.gui_driver import drop_files, wait_until_idle
from tests.support.released_files import DATABASE_PATH, QUERY_PATH


@pytest.fixture
def window_with_database(window, qtbot, town_database):
    """The main window with the demo town's database open."""
    drop_files(window, town_database)
    wait_until_idle(qtbot, window)
    return window


@pytest.fixture
def window_with_town_result(window_with_database, qtbot, town_query_paths):
    """The main window with the query "evening-street" localized in the demo town."""
    drop_files(window_with_database, town_query_paths["evening-street"])
    wait_until_idle(qtbot, window_with_database)
    return window_with_database


@pytest.fixture
def window_with_result(window, qtbot, tmp_path):
    """The main window with `QUERY_PATH` localized in a copy of the released database, which has 14 views."""
    drop_files(window, shutil.copy(DATABASE_PATH, tmp_path), QUERY_PATH)
    wait_until_idle(qtbot, window)
    return window


@pytest.fixture
def output_directory(monkeypatch, tmp_path):
    """The directory that receives every export, under the save dialog's default file name."""

    def get_default_path(parent, title, default_name, file_filter):
        return tmp_path / default_name

    monkeypatch.setattr("app.gui.window.export_actions.prompt_save_path", get_default_path)
    return tmp_path
