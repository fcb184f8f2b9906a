"""The shapes that a `MapView` draws. Labels and tooltips are rendered as plain text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from core.geo.bbox import BoundingBox

Point = tuple[float, float]  # Latitude, longitude.


@dataclass(frozen=True, kw_only=True)
class Shape:
    color: str = "accent"  # A CSS color, or the name of a field of `ThemeColors`.
    tooltip: str = ""
    key: int | None = None  # If set, a click on the shape emits `MapView.shape_clicked` with it.


@dataclass(frozen=True)
class Marker(Shape):
    """A labelled disc with a heading cone. It scales to dozens; use `Dot` for thousands, and coverage for more."""

    position: Point
    label: str = ""
    heading: float | None = None  # Degrees clockwise from north.
    selected: bool = False


@dataclass(frozen=True)
class Dot(Shape):
    position: Point
    radius_px: float = 4


@dataclass(frozen=True)
class Circle(Shape):
    center: Point
    radius_m: float
    dashed: bool = False


@dataclass(frozen=True)
class Polyline(Shape):
    points: Sequence[Point]
    dashed: bool = False


@dataclass(frozen=True)
class Rectangle(Shape):
    bbox: BoundingBox


def serialize_shape(shape: Shape) -> dict[str, Any]:
    """Return the object that `sightline.setLayer` in resources/map.js draws."""
    geometry: dict[str, Any]
    match shape:
        case Marker():
            geometry = {"kind": "Marker", "at": shape.position, "label": shape.label, "heading": shape.heading}
            geometry["selected"] = shape.selected
        case Dot():
            geometry = {"kind": "Dot", "at": shape.position, "pixels": shape.radius_px}
        case Circle():
            geometry = {"kind": "Ring", "at": shape.center, "metres": shape.radius_m, "dashed": shape.dashed}
        case Polyline():
            geometry = {"kind": "Line", "points": shape.points, "dashed": shape.dashed}
        case Rectangle(bbox=bbox):
            geometry = {"kind": "Area", "box": (bbox.south, bbox.west, bbox.north, bbox.east)}
        case _:
            raise TypeError(f"map.js cannot draw a shape of type {type(shape).__name__}")
    return geometry | {"colour": shape.color, "tip": shape.tooltip, "key": shape.key}
