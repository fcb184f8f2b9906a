"""Map shapes for evaluated queries, at their ground-truth positions and coloured by failure category."""

from collections.abc import Sequence

from app.gui.evaluation.failure_list import CATEGORY_COLORS
from app.gui.map.shapes import Circle, Dot, Marker, Polyline, Shape
from core.common import formatting
from core.evaluation.failure_analysis import QueryEvaluation


def create_query_dots(query_evaluations: Sequence[QueryEvaluation], radius_m: float) -> list[Dot]:
    """Return a dot per query, keyed by its index. Failures come last, so that they are drawn on top."""
    dots = []
    for index, query in enumerate(query_evaluations):
        category = query.classify_failure(radius_m)
        tooltip = formatting.join_parts(query.query_path.name, category or "right")
        dots.append(
            Dot(
                query.ground_truth,
                6 if category else 4,
                color=CATEGORY_COLORS[category] if category else "good",
                tooltip=tooltip,
                key=index,
            )
        )
    return sorted(dots, key=lambda dot: dot.radius_px)


def create_ground_truth_shapes(query: QueryEvaluation, radius_m: float) -> list[Shape]:
    """Return a marker at the ground truth, a ring of `radius_m`, and a line to the estimated position."""
    shapes = [
        Circle(query.ground_truth, radius_m, color="good"),
        Marker(query.ground_truth, "✓", color="good", tooltip="True position"),
    ]
    if query.estimated_position:
        shapes += [
            Polyline([query.ground_truth, query.estimated_position], True, color="bad"),
            Dot(query.estimated_position, 5, color="bad", tooltip="Answer"),
        ]
    return shapes
