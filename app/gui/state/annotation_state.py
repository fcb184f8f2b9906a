"""The current query's annotation, EXIF position and ground truth. None of them influences the search."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

from app.gui.common.worker import Worker
from app.gui.state.search_session import SearchSession
from core.annotations.store import (
    Annotation,
    ManualPosition,
    delete_annotation,
    delete_pasted_image,
    format_reference_name,
    read_annotation,
    save_annotation,
    store_pasted_image,
)
from core.common.errors import FileError
from core.localization.navigation import GroundTruthReport, compare_with_ground_truth
from core.localization.position_claims import read_gps_position
from core.localization.stored_options import serialize_query_options

Point = tuple[float, float]  # Latitude, longitude.


class AnnotationState(QObject):
    changed = Signal()  # One of the public attributes has changed.
    saved = Signal(object)  # The Annotation that was written to the store. It can be of any query.

    def __init__(self, session: SearchSession, pasted_directory: Path) -> None:
        super().__init__(session)
        self._session, self._pasted_directory = session, pasted_directory
        self.annotation: Annotation | None = None  # None until it has been read.
        self.exif_position: Point | None = None
        self.ground_truth: Point | None = None
        self.ground_truth_report: GroundTruthReport | None = None
        self._empty_annotation: Annotation | None = None  # Its stored image is deleted when its query is closed.
        self._load_worker, self._ground_truth_worker = Worker(self), Worker(self)
        self._load_worker.failed.connect(session.failed)
        self._ground_truth_worker.failed.connect(session.failed)
        session.query_changed.connect(self.reload_annotation)
        session.result_changed.connect(self._update_ground_truth_report)

    def set_ground_truth(self, ground_truth: Point | None) -> None:
        self.ground_truth = ground_truth
        self._update_ground_truth_report()
        self.changed.emit()

    def toggle_accepted(self) -> None:
        """Accept the selected candidate, or withdraw its acceptance."""
        if self.annotation and (candidate := self._session.selected_candidate) and candidate.position:
            reference, (lat, lon) = candidate.reference, candidate.position
            name = format_reference_name(reference)
            position = ManualPosition(
                lat=lat,
                lon=lon,
                heading=candidate.query_heading,
                image=name,
                view=(reference.yaw, reference.pitch),
                attribution=reference.attribution,
            )
            self._save_decision(
                manual_position=None if self.annotation.accepts_image(reference) else position,
                rejected_images=self.annotation.rejected_images - {name},
            )

    def toggle_rejected(self) -> None:
        """Reject the selected candidate, or withdraw its rejection."""
        if self.annotation and (candidate := self._session.selected_candidate):
            is_accepted = self.annotation.accepts_image(candidate.reference)
            self._save_decision(
                manual_position=None if is_accepted else self.annotation.manual_position,
                rejected_images=self.annotation.rejected_images ^ {format_reference_name(candidate.reference)},
            )

    def set_pinned_position(self, position: Point | None) -> None:
        self._save_decision(manual_position=position and ManualPosition(lat=position[0], lon=position[1]))

    def set_note(self, note: str) -> None:
        """Save `note`. The query options that are stored with an earlier decision are left unchanged."""
        if self.annotation and note != self.annotation.note:
            has_decision = self.annotation.manual_position or self.annotation.rejected_images
            (self._save_changes if has_decision else self._save_decision)(note=note)

    def delete_annotation(self, annotation: Annotation) -> None:
        """Delete a query's decisions and note, and the stored copy of its image if that was pasted."""
        try:
            empty_annotation = delete_annotation(annotation)
        except FileError as error:
            self._session.failed.emit(f"This could not be forgotten. {error}")
            return
        if self._session.query_path and not self._session.query_path.exists():
            self._session.close_query()
        elif self.annotation and self.annotation.key == annotation.key:
            self.reload_annotation()
        self.saved.emit(empty_annotation)

    def delete_unused_pasted_image(self) -> None:
        """Delete the stored copy of a pasted image whose annotation has become empty."""
        if self._empty_annotation:
            with suppress(FileError):
                delete_pasted_image(self._empty_annotation)
        self._empty_annotation = None

    def reload_annotation(self) -> None:
        """Clear all state, then read the current query's annotation and EXIF position in the background."""
        if self._empty_annotation and self._empty_annotation.query_path != self._session.query_path:
            self.delete_unused_pasted_image()
        self.annotation = self.exif_position = self.ground_truth = self.ground_truth_report = None
        self.changed.emit()
        self._load_worker.cancel()
        if query_path := self._session.query_path:
            frame = self._session.options.frame
            self._load_worker.call_function(
                lambda: (read_annotation(query_path, frame), read_gps_position(query_path)), self._on_loaded
            )

    def _save_decision(self, **changes: Any) -> None:
        """Save `changes` together with the database path and the query options of the displayed result."""
        session = self._session
        database_path = session.database and session.database.reader.path.absolute()
        options = session.result_options if session.displayed_result else session.options
        self._save_changes(**changes, database_path=database_path, stored_options=serialize_query_options(options))

    def _save_changes(self, **changes: Any) -> None:
        """Save `changes` to the annotation's fields synchronously, so that closing the window cannot lose them."""
        if not self.annotation:
            return
        annotation = self.annotation.model_copy(update=changes)
        try:
            if annotation.query_path.parent == self._pasted_directory:  # It is removed when the window closes.
                annotation = store_pasted_image(annotation)
            save_annotation(annotation)
        except (FileError, OSError) as error:
            self._session.failed.emit(f"This could not be saved. {error}")
            return
        self.annotation, self._empty_annotation = annotation, annotation if annotation.is_empty else None
        self.changed.emit()
        self.saved.emit(annotation)

    def _on_loaded(self, loaded: tuple[Annotation, Point | None]) -> None:
        self.annotation, self.exif_position = loaded
        self.changed.emit()

    def _update_ground_truth_report(self) -> None:
        localizer, result, ground_truth = self._session.localizer, self._session.result, self.ground_truth
        self._ground_truth_worker.cancel()
        self._set_ground_truth_report(None)
        if localizer and result and ground_truth:
            self._ground_truth_worker.call_function(
                lambda: compare_with_ground_truth(localizer, result, ground_truth), self._set_ground_truth_report
            )

    def _set_ground_truth_report(self, report: GroundTruthReport | None) -> None:
        if report is not self.ground_truth_report:
            self.ground_truth_report = report
            self.changed.emit()
