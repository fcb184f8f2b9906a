"""The dialog that lists all stored annotations, to search, reopen or delete them."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QLineEdit, QListWidget, QListWidgetItem, QWidget

from app.gui.common.widgets import create_button, create_column, create_label, create_row, format_tooltip
from app.gui.common.worker import Worker
from app.gui.state.annotation_state import AnnotationState
from app.gui.state.batch_session import BatchSession
from app.gui.state.search_session import SearchSession
from core.annotations.store import Annotation, list_annotations
from core.common import formatting


class AnnotationsDialog(QDialog):
    def __init__(
        self, parent: QWidget, session: SearchSession, annotation_state: AnnotationState, batch: BatchSession
    ) -> None:
        super().__init__(parent)
        self._session, self._annotation_state, self._batch = session, annotation_state, batch
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle("Decisions and notes")
        self.resize(620, 420)
        self.search_edit, self.annotation_list = QLineEdit(placeholderText="Search names and notes"), QListWidget()
        self.annotation_list.setSpacing(3)
        self.search_edit.textChanged.connect(self._filter_items)
        self.annotation_list.itemActivated.connect(self._open_selected)
        self.status_label = create_label(role="muted")
        self.open_button = create_button("Open", self._open_selected, "primary")
        self.open_button.setDefault(True)
        self.delete_button = create_button("Forget", self._delete_selected)
        close_button = create_button("Close", self.reject)
        button_row = create_row(self.status_label, None, self.delete_button, close_button, self.open_button)
        self.setLayout(create_column(self.search_edit, self.annotation_list, button_row, margin=14))
        self._worker = Worker(self)
        self._worker.failed.connect(self.status_label.setText)
        self._worker.call_function(list_annotations, self._show_annotations)

    def _show_annotations(self, annotations: list[Annotation]) -> None:
        self.annotation_list.clear()
        for annotation in annotations:
            item = QListWidgetItem(_format_annotation(annotation), self.annotation_list)
            item.setData(Qt.ItemDataRole.UserRole, annotation)
            item.setToolTip(format_tooltip(str(annotation.query_path)))
        self._filter_items(self.search_edit.text())
        empty_text = "Nothing yet. Accept, pin or note a photo."
        self.status_label.setText(formatting.format_count(len(annotations), "photo") if annotations else empty_text)

    def _filter_items(self, text: str) -> None:
        items = [self.annotation_list.item(row) for row in range(self.annotation_list.count())]
        for item in items:
            item.setHidden(text.casefold() not in item.text().casefold())
        self.annotation_list.setCurrentRow(next((row for row, item in enumerate(items) if not item.isHidden()), -1))

    def _get_selected_annotation(self) -> Annotation | None:
        return item.data(Qt.ItemDataRole.UserRole) if (item := self.annotation_list.currentItem()) else None

    def _open_selected(self) -> None:
        if annotation := self._get_selected_annotation():
            self._batch.close()
            self._session.reopen_annotation(annotation)
            self.accept()

    def _delete_selected(self) -> None:
        if annotation := self._get_selected_annotation():
            self._annotation_state.delete_annotation(annotation)
            self._worker.call_function(list_annotations, self._show_annotations)


def _format_annotation(annotation: Annotation) -> str:
    """Return two lines: the query's name and the date, then the decisions and the note."""
    decision = None
    if position := annotation.manual_position:
        coordinates = formatting.format_coordinates(position.lat, position.lon)
        decision = f"{'Accepted' if position.image else 'Pinned'} {coordinates}"
    rejections = f"{len(annotation.rejected_images)} rejected" if annotation.rejected_images else None
    name = formatting.format_frame_name(annotation.query_path.name, annotation.frame)
    title = formatting.join_parts(name, formatting.format_date(annotation.modified_at))
    return f"{title}\n{formatting.join_parts(decision, rejections, annotation.note)}"
