"""The arguments and options that `evaluate`, `compare` and `ablate` share."""

from pathlib import Path
from typing import Annotated

import typer

from core.evaluation.protocols import Protocol

Radius = Annotated[float, typer.Option(min=0, max=2e7, help="Metres within which an answer is right.")]
ProtocolOption = Annotated[Protocol | None, typer.Option("--protocol", help="[default: told from the queries' files]")]
Crs = Annotated[str | None, typer.Option("--crs", help="Of projected coordinates, such as EPSG:32617.")]
Images = Annotated[Path | None, typer.Option(metavar="FOLDER", help="Where a list's relative paths start.")]

References = Annotated[Path, typer.Argument(help="Any source.")]
Queries = Annotated[
    Path | None, typer.Argument(help="Any source with positions, or Oxford's gt folder. None for dbStruct and UKB.")
]
QueryImages = Annotated[Path | None, typer.Option(metavar="FOLDER", help="The same for the queries, if elsewhere.")]
Distractors = Annotated[Path | None, typer.Option(metavar="FOLDER", help="More references, as for Oxford105k.")]
OutputDirectory = Annotated[
    Path, typer.Option("--out", metavar="FOLDER", help="For the report, and for what a later run resumes from.")
]
CacheGb = Annotated[float, typer.Option(min=0, help="Disk for the backbones' features, which methods share.")]
