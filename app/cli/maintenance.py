"""The commands `remove` and `relink`, which edit an existing database."""

from pathlib import Path
from typing import Annotated

import typer

from app.cli import options
from app.cli.source_options import BBOX_METAVAR
from core.common import formatting
from core.common.errors import SightlineError
from core.geo.bbox import BoundingBox


def remove_images(
    database: options.Database,
    source: Annotated[str | None, typer.Argument(help="As `sightline sources` lists it.")] = None,
    bbox: Annotated[
        str | None, typer.Option("--area", metavar=BBOX_METAVAR, help="Remove the pictures in this area.")
    ] = None,
) -> None:
    """Take a source or an area out of a database. No original is deleted."""
    from core.database import maintenance

    if source and not bbox:
        removed_count = maintenance.remove_source(database, source)
    elif bbox and not source:
        removed_count = maintenance.remove_area(database, BoundingBox.parse(bbox))
    else:
        raise SightlineError("Name either a source or an --area.")
    typer.echo(f"{database}: removed {formatting.format_count(removed_count, 'image')}.")


def relink_images(
    database: options.Database,
    source: Annotated[str, typer.Argument(help="As `sightline sources` lists it.")],
    new_path: Annotated[Path, typer.Argument(metavar="NEW_PATH", help="Where it is now.")],
) -> None:
    """Say where a source's originals have moved."""
    from core.database import maintenance

    relinked_count = maintenance.relocate_source(database, source, new_path)
    typer.echo(f"{database}: found {formatting.format_count(relinked_count, 'image')}.")


COMMANDS: options.Commands = {"remove": remove_images, "relink": relink_images}
