"""The options of `locate` that transform the query image and filter the candidates."""

import math
from datetime import date, datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from core.common.errors import SightlineError
from core.geo.bbox import BoundingBox

if TYPE_CHECKING:
    from core.imaging.transforms import ImageTransform
    from core.localization.query_options import SearchFilter


def _create_date_option(help_text: str) -> Any:
    return typer.Option(formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help=help_text)


Crop = Annotated[
    str | None, typer.Option(metavar="X1,Y1,X2,Y2", help="Search this part, in the upright photo's pixels.")
]
MaskedBoxes = Annotated[
    list[str] | None, typer.Option("--hide", metavar="X1,Y1,X2,Y2", help="Paint this part out. May be repeated.")
]
View = Annotated[int, typer.Option(min=0, help="A panorama's view that the boxes are in, measured in thousandths.")]
Rotate = Annotated[float, typer.Option(metavar="DEGREES", help="Turn the photo clockwise.")]
Mirror = Annotated[bool, typer.Option("--mirror", help="Flip the photo left to right.")]
Near = Annotated[str | None, typer.Option(metavar="LAT,LON", help="Show only candidates around this point.")]
Radius = Annotated[float | None, typer.Option(metavar="M", min=0, help="How far from --near.  [default: 500]")]
Bbox = Annotated[
    str | None, typer.Option("--area", metavar="W,S,E,N", help="Show only candidates inside this box, in degrees.")
]
Since = Annotated[datetime | None, _create_date_option("Only references taken on or after this day.")]
Until = Annotated[datetime | None, _create_date_option("Only references taken on or before this day.")]


def parse_transform(
    crop: str | None, masked_boxes: list[str] | None, view_index: int, rotation_degrees: float, mirror: bool
) -> ImageTransform:
    """Return the transform for `--crop`, `--hide`, `--view`, `--rotate` (degrees clockwise) and `--mirror`."""
    from core.imaging.transforms import ImageTransform, Region

    def parse_region(text: str) -> Region:
        try:
            x1, y1, x2, y2 = map(float, text.strip("[] ").split(","))
        except ValueError:
            raise SightlineError(f"{text!r} is not a box. Write X1,Y1,X2,Y2 in pixels.") from None
        if not (-1e6 < x1 < x2 < 1e6 and -1e6 < y1 < y2 < 1e6):
            raise SightlineError(f"The box {text} is empty. Give its top left corner, then its bottom right.")
        return Region((x1, y1, x2, y2), view_index)

    if not math.isfinite(rotation_degrees):
        raise SightlineError(f"--rotate needs a finite number of degrees, not {rotation_degrees}.")
    masked_regions = tuple(map(parse_region, masked_boxes or []))
    return ImageTransform(
        (), masked_regions, parse_region(crop) if crop else None, mirror, rotation_degrees, in_pixels=True
    )


def parse_search_filter(
    near: str | None, radius_m: float | None, bbox_text: str | None, since: date | None, until: date | None
) -> SearchFilter:
    """Return the filter for `--near`, `--radius`, `--area`, `--since` and `--until`."""
    from core.geo.coordinates import parse_position
    from core.localization.query_options import SearchFilter

    if radius_m is not None and near is None:
        raise SightlineError(f"--radius needs --near LAT,LON, the point from which {radius_m:g} m is measured.")
    if since and until and since > until:
        raise SightlineError(f"--since {since:%Y-%m-%d} is later than --until {until:%Y-%m-%d}.")
    bbox, centre = BoundingBox.parse(bbox_text) if bbox_text else None, parse_position(near) if near else None
    return SearchFilter(bbox, centre, SearchFilter.radius_m if radius_m is None else radius_m, since, until)
