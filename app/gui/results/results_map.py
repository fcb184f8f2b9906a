"""The main map, which draws candidates, results and the search filter over the database's coverage."""

from collections.abc import Callable, Iterator

from PySide6.QtCore import QTimer, Signal

from app.gui.map.shapes import Circle, Dot, Marker, Point, Polyline, Rectangle, Shape
from app.gui.map.view import MapTool, MapView
from app.gui.state.annotation_state import AnnotationState
from app.gui.state.batch_session import BatchSession
from app.gui.state.search_session import SearchSession
from app.presentation import result_text
from core.common import formatting
from core.export.record import is_position_rejected
from core.geo.bbox import BoundingBox
from core.geo.geodesy import compute_distance_m
from core.localization.navigation import iterate_bearing_rays
from core.localization.result import MATCH_RADIUS_M, Candidate, LocalizationResult, Verdict

FOCUS_RADIUS_M = 400  # A new result fits the viewport to the candidates within this distance of the first.
MARKER_COUNT = 10
CLICK_TOLERANCE_PX = 12
BATCH_REDRAW_INTERVAL_MS = 400  # Redrawing the layer for every new row would take quadratic time.


class ResultsMap(MapView):
    picking_ended = Signal()

    def __init__(self, session: SearchSession, annotation_state: AnnotationState, batch: BatchSession) -> None:
        super().__init__()
        self._session, self._annotation_state, self._batch = session, annotation_state, batch
        self._on_point: Callable[[Point], None] | None = None
        self.is_picking = False
        self._batch_timer = QTimer(self, interval=BATCH_REDRAW_INTERVAL_MS, singleShot=True)
        self._batch_timer.timeout.connect(self._draw_batch)
        session.database_changed.connect(self._show_coverage)
        session.result_changed.connect(self._fit_result)
        session.selection_changed.connect(self._draw_candidates)
        session.options_changed.connect(self._draw_search_filter)
        for signal in (session.result_changed, session.options_changed, annotation_state.changed):
            signal.connect(self._draw_result)
        batch.row_added.connect(lambda: self._batch_timer.isActive() or self._batch_timer.start())
        batch.row_changed.connect(self._draw_batch)
        batch.reset.connect(self._draw_batch)
        batch.finished.connect(self.fit_all)
        self.shape_clicked.connect(self._on_shape_clicked)
        self.clicked.connect(self._on_click)
        self.area_drawn.connect(self._on_area_drawn)

    def start_picking(self, on_point: Callable[[Point], None] | None, tool: MapTool = "point") -> None:
        """Switch to `tool`, and pass the position of the next click to `on_point`."""
        self._on_point, self.is_picking = on_point, tool != "pan"
        self.set_tool(tool)

    def stop_picking(self) -> None:
        self.start_picking(None, "pan")
        self.picking_ended.emit()

    def fit_all(self) -> None:
        """Fit the viewport to the batch, or else to the current query's markers, or else to the coverage."""
        state = self._annotation_state
        query_positions = filter(
            None, (state.ground_truth, state.exif_position, self._session.options.claimed_position)
        )
        if points := list(self._get_batch_positions().values()) or [*self._get_candidate_positions(), *query_positions]:
            self.fit_points(points)
        elif database := self._session.database:
            self.fit_arrays(database.view_table.lat, database.view_table.lon)

    def _get_candidate_positions(self) -> list[Point]:
        candidates = result.candidates[:MARKER_COUNT] if (result := self._session.displayed_result) else []
        return [candidate.position for candidate in candidates if candidate.position]

    def _get_batch_positions(self) -> dict[int, Point]:
        """Return the positions of the batch, by row index."""
        return {
            index: (record.lat, record.lon)
            for index, (_, record, _) in enumerate(self._batch.rows)
            if record.lat is not None and record.lon is not None
        }

    def _show_coverage(self) -> None:
        if database := self._session.database:
            self.set_coverage(database.view_table.lat, database.view_table.lon)
            self.fit_arrays(database.view_table.lat, database.view_table.lon)

    def _fit_result(self) -> None:
        result, positions = self._session.result, self._get_candidate_positions()
        if not positions or self._batch.is_active:
            return
        if result and result.verdict == Verdict.NOT_FOUND:
            self.fit_points(positions)
            return
        points = [position for position in positions if compute_distance_m(*position, *positions[0]) < FOCUS_RADIUS_M]
        self.fit_points([*points, *_iterate_context_points(result)] if result else points)

    def _get_ranked_candidates(self) -> list[Candidate]:
        if self._session.result and self._session.result.shortlist:
            return self._session.result.shortlist
        return result.candidates if (result := self._session.displayed_result) else []

    def _draw_candidates(self) -> None:
        result, selected = self._session.displayed_result, self._session.selected_candidate
        ranked = self._get_ranked_candidates()
        landmarks = self._session.result.landmarks if self._session.result else []
        landmark_indexes = {index for landmark in landmarks for index in landmark.candidate_indexes}
        shapes: list[Shape] = []
        for index, candidate in enumerate(ranked):
            is_selected = candidate is selected
            if result and candidate.position and (index < MARKER_COUNT or index in landmark_indexes or is_selected):
                is_ambiguous = result_text.get_ambiguous_cluster(result, candidate) is not None
                status = result_text.format_candidate_status(result, candidate, None)
                marker = Marker(
                    candidate.position,
                    str(index + 1),
                    candidate.reference.heading,
                    is_selected,
                    color="accent" if index == 0 else "warning" if is_ambiguous else "muted",
                    tooltip=formatting.join_parts(f"Candidate {index + 1}", status),
                    key=index,
                )
                shapes.append(marker)
        if selected and selected.position:
            if not any(candidate is selected for candidate in ranked):
                shapes.append(Marker(selected.position, "•", selected.reference.heading, True, color="muted"))
            shapes.append(Circle(selected.position, MATCH_RADIUS_M, dashed=True))
            self.reveal_point(selected.position)
        self.set_layer("candidates", shapes)

    def _draw_result(self) -> None:
        result, state = self._session.result, self._annotation_state
        shapes = list(_create_result_shapes(result, is_position_rejected(result, state.annotation))) if result else []
        if state.exif_position:
            shapes.append(Marker(state.exif_position, "G", color="text", tooltip="What the photo's own GPS claims"))
        if claimed_position := self._session.options.claimed_position:
            shapes.append(Marker(claimed_position, "C", color="text", tooltip="The claimed position"))
        if state.ground_truth:
            shapes.append(Marker(state.ground_truth, "T", color="good", tooltip="The true position"))
        if state.annotation and (position := state.annotation.manual_position):
            shapes.append(Marker((position.lat, position.lon), "✓", color="good", tooltip="Your decision"))
        self.set_layer("result", shapes)

    def _draw_search_filter(self) -> None:
        bbox = self._session.options.search_filter.bbox
        self.set_layer("search_filter", [Rectangle(bbox, color="text")] if bbox else [])

    def _draw_batch(self) -> None:
        positions = self._get_batch_positions()
        shapes: list[Shape] = [Polyline(list(positions.values()), color="muted")] if self._batch.is_sequence else []
        for index, position in positions.items():
            record = self._batch.rows[index].record
            color = "good" if record.decision else result_text.VERDICT_ROLES[record.verdict or Verdict.NOT_FOUND]
            shapes.append(Dot(position, 6, color=color, tooltip=record.name, key=index))
        self.set_layer("batch", shapes)

    def _on_shape_clicked(self, layer_name: str, index: int) -> None:
        if layer_name == "candidates" and index < len(ranked := self._get_ranked_candidates()):
            self._session.select_candidate(ranked[index])
        elif layer_name == "batch" and index < len(self._batch.rows):
            self._batch.open_row(index)

    def _on_click(self, lat: float, lon: float, metres_per_pixel: float) -> None:
        if on_point := self._on_point:
            self.stop_picking()
            on_point((lat, lon))
        else:
            self._session.select_nearest_view((lat, lon), CLICK_TOLERANCE_PX * metres_per_pixel)

    def _on_area_drawn(self, bbox: BoundingBox) -> None:
        self.stop_picking()
        self._session.update_search_filter(bbox=bbox)


def _iterate_context_points(result: LocalizationResult) -> Iterator[Point]:
    """Yield the ends of the bearing rays and the competing positions, which the viewport includes at any distance."""
    for landmark in result.landmarks:
        yield from (point for ray in iterate_bearing_rays(landmark) for point in ray)
    for candidate in result.candidates:
        if candidate.position and result_text.get_ambiguous_cluster(result, candidate):
            yield candidate.position
    if cluster := result.better_excluded_cluster:
        yield cluster.estimate.lat, cluster.estimate.lon


def _create_result_shapes(result: LocalizationResult, is_rejected: bool) -> Iterator[Shape]:
    estimate = None if is_rejected else result.position
    if estimate and result.radius_m:
        yield Circle((estimate.lat, estimate.lon), result.radius_m, color=result_text.VERDICT_ROLES[result.verdict])
    elif estimate:  # No single radius applies, so each plausible cluster gets its own circle.
        for index, cluster in enumerate(result.clusters):
            if cluster.is_ambiguous or index == 0:
                center = cluster.estimate.lat, cluster.estimate.lon
                yield Circle(center, cluster.radius_m, dashed=True, color="warning")
    if excluded := result.better_excluded_cluster:
        tooltip = "A place outside the filter that matches better"
        yield Marker((excluded.estimate.lat, excluded.estimate.lon), "!", color="warning", tooltip=tooltip)
    for landmark in result.landmarks:
        yield from (Polyline(ray, dashed=True, color="warning") for ray in iterate_bearing_rays(landmark))
        if landmark.position:
            yield Marker(landmark.position, "★", color="warning", tooltip="The shared landmark")
