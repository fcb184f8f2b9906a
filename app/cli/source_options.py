"""The options of `build` that configure its sources."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from core.common.errors import FileError, SightlineError
from core.common.parsing import parse_assignments, parse_offset
from core.geo.bbox import BoundingBox

if TYPE_CHECKING:
    from core.sources.source import SourceConfig

BBOX_METAVAR = "W,S,E,N"

Crs = Annotated[str | None, typer.Option(help="The coordinate system of projected positions, such as EPSG:28992.")]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="ROLE=NAME",
        help="A table's column for file, directory, lat, lon, lat_ref, lon_ref, x, y, position, crs, datum, heading, "
        "heading_ref, fov, date, credit, licence or panorama; repeatable.",
    ),
]
Swap = Annotated[
    bool | None,
    typer.Option("--swap/--no-swap", help="The two coordinates are the wrong way round.", show_default=False),
]
Within = Annotated[
    str | None, typer.Option("--within", metavar=BBOX_METAVAR, help="Leave out pictures beyond this area.")
]
Images = Annotated[
    Path | None, typer.Option("--images", metavar="FOLDER", help="Where a list's pictures are, if not beside it.")
]
Queries = Annotated[bool, typer.Option("--queries", help="Take a benchmark's queries instead of its references.")]
Panorama = Annotated[
    bool | None, typer.Option(help="All pictures are 360°, or none is. [default: told apart]", show_default=False)
]
Track = Annotated[Path | None, typer.Option(metavar="GPX", help="Place photos or a video by their time on a track.")]
TrackNumber = Annotated[int | None, typer.Option(metavar="N", help="Which of several simultaneous tracks to use.")]
TrackOffset = Annotated[
    str | None, typer.Option(metavar="H:MM", help="How far the track's times are ahead of UTC, if they have no zone.")
]
Speedup = Annotated[
    float | None, typer.Option(metavar="FACTOR", help="Seconds of real time per second of a time-lapse video.")
]
ClockOffset = Annotated[
    str | None, typer.Option(metavar="H:MM[:SS]", help="How far the camera's clock was ahead of UTC; or in seconds.")
]
VideoStart = Annotated[str | None, typer.Option(metavar="TIME", help="When the video began, or `track`: with it.")]
Facing = Annotated[
    float | None, typer.Option("--facing", metavar="DEGREES", help="Of the camera, clockwise from the way ahead.")
]
Spacing = Annotated[
    float | None, typer.Option(metavar="METRES", help="Between the pictures kept from a track or a service.")
]

_OPTION_HINTS = {
    "crs": "Name it with --crs",
    "columns": "Choose columns with --column ROLE=NAME; an empty name leaves one out",
    "track": "Name it with --track",
    "track_number": "Choose one with --track-number",
    "track_offset": "Give the track's offset from UTC with --track-offset",
    "speedup": "Give --speedup FACTOR, or `--speedup 1` if it plays in real time",
    "clock_offset": "Give --clock-offset",
    "video_start": "Give --video-start TIME, or `--video-start track` if both began together",
}


def parse_sources(locations: Sequence[str], options: Mapping[str, Any]) -> list[SourceConfig]:
    """Return a configuration for each of `locations`.

    `options` has the stored keys of `SourceConfig`, with None for an option that was not given. Every source gets all
    of the options, and ignores those that do not apply to its kind.
    """
    from pydantic import ValidationError

    from core.sources.source import SourceConfig

    parsers: dict[str, Callable[[Any], Any]] = {
        "columns": parse_assignments,
        "within": BoundingBox.parse,
        "images": Path.resolve,
        "track": Path.resolve,
        "clock_offset": parse_offset,
        "track_offset": parse_offset,
    }
    overrides = {name: value for name, value in options.items() if value is not None}
    overrides |= {name: parse(overrides[name]) for name, parse in parsers.items() if name in overrides}
    if overrides and not locations:
        raise SightlineError(f"Name the source that {_format_flag(next(iter(overrides)))} is meant for.")
    try:
        return [SourceConfig.from_location(location).with_options(**overrides) for location in locations]
    except ValidationError as error:
        first_error = error.errors()[0]
        raise SightlineError(f"{_format_flag(str(first_error['loc'][0]))}: {first_error['msg']}.") from None


@contextmanager
def add_option_hints() -> Iterator[None]:
    """Convert a `MissingOptionError` to a `FileError` that names the command-line option to supply."""
    from core.sources.source import MissingOptionError

    try:
        yield
    except MissingOptionError as error:
        raise FileError(error.path, f"{error.cause}. {_OPTION_HINTS[error.option]}.") from None


def _format_flag(name: str) -> str:
    """Return the command-line flag for `name`, a stored key of `SourceConfig`."""
    return "--" + ("column" if name == "columns" else name.replace("_", "-"))
