import pytest
from PySide6.QtCore import Qt

from app.gui.evaluation.panel import EvaluationPanel
from core.evaluation.failure_analysis import FailureCategory
from tests.support.gui_driver import TIMEOUT_MS, click_map, wait_until_idle
from tests.support.real_datasets import read_manifest_rows, write_manifest


@pytest.fixture
def panel(window, town_database):
    """The evaluation panel, opened while the database is still loading."""
    window.open_paths([town_database])
    next(action for action in window.menus.tools_menu.actions() if "Evaluation" in action.text()).trigger()
    return window.findChild(EvaluationPanel)


@pytest.fixture
def query_rows(town_query_paths):
    """A correct query, one labelled with another query's position, and one labelled far from every reference."""
    first, second, third = read_manifest_rows(town_query_paths["evening-street"].parent.with_suffix(".csv"))
    return [first, (second[0], *first[1:]), (third[0], third[1] + 0.004, *third[2:])]


def evaluate_queries(qtbot, window, panel, queries_path):
    panel.form.set_queries(queries_path)
    wait_until_idle(qtbot, window)


def test_failures_are_grouped_and_open_in_inspector(qtbot, window, panel, query_rows, tmp_path):
    evaluate_queries(qtbot, window, panel, write_manifest(tmp_path / "queries.csv", query_rows))
    assert "33.3%" in panel.headline_label.text()
    assert len(panel.recall_plot.verified) == len(panel.recall_plot.unverified) == 20
    groups = panel.failure_list.groups
    assert groups[FailureCategory.NO_COVERAGE].childCount() == 1
    assert sum(group.childCount() for group in groups.values()) == 2

    panel.failure_list.expandAll()
    item = panel.failure_list.visualItemRect(groups[FailureCategory.NO_COVERAGE].child(0))
    qtbot.mouseClick(panel.failure_list.viewport(), Qt.MouseButton.LeftButton, pos=item.center())
    wait_until_idle(qtbot, window)
    assert window.session.result.query_path == query_rows[2][0]
    assert "No reference is within the radius" in panel.message_label.text()
    assert window.inspector.isVisible()
    assert window.width() == 1280

    panel.form.radius_spin_box.setValue(5000)
    assert "100.0%" in panel.headline_label.text()
    assert not any(group.childCount() for group in groups.values())


def test_clicking_error_map_dot_opens_query(qtbot, window, panel, query_rows, tmp_path):
    evaluate_queries(qtbot, window, panel, write_manifest(tmp_path / "queries.csv", query_rows[::2]))

    def click_until_opened():
        click_map(qtbot, window.map_view, *query_rows[2][1:3])
        return window.session.query_path == query_rows[2][0]

    qtbot.waitUntil(click_until_opened, timeout=TIMEOUT_MS // 4)
    wait_until_idle(qtbot, window)
    assert panel.failure_list.currentItem().text(0) == query_rows[2][0].name


def test_stopping_keeps_partial_results(qtbot, window, panel, town_manifest):
    panel.form.set_queries(town_manifest)
    qtbot.waitUntil(lambda: panel.evaluation is not None, timeout=TIMEOUT_MS)
    panel.form.run_button.click()
    assert 0 < len(panel.evaluation.query_evaluations) < 110
    assert "only the queries so far" in panel.message_label.text()
    assert "in the database" in panel.summary_label.text()


def test_invalid_queries_show_error_and_prompt_for_crs(qtbot, window, panel, query_rows, tmp_path):
    evaluate_queries(qtbot, window, panel, query_rows[0][0].parent)
    assert "no usable pictures with a position" in panel.message_label.text()

    (table := tmp_path / "metres.csv").write_text(f"file,x,y\n{query_rows[0][0]},585000,4477000\n")
    evaluate_queries(qtbot, window, panel, table)
    assert panel.form.crs_edit.isVisible()
    qtbot.keyClicks(panel.form.crs_edit, "EPSG:32617")
    qtbot.keyClick(panel.form.crs_edit, Qt.Key.Key_Return)
    wait_until_idle(qtbot, window)
    assert panel.evaluation.query_evaluations[0].ground_truth == pytest.approx((40.44, -80.0), abs=0.01)
