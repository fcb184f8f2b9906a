"""The read-only commands `info`, `list`, `sources` and `skipped`."""

from pathlib import Path
from typing import Annotated

import typer

from app.cli import options
from app.cli.json_output import serialize_skipped, serialize_source, serialize_stats
from app.cli.terminal import print_json, print_note, print_table
from core.common import formatting


def print_info(database: options.Database, as_json: options.Json = False) -> None:
    """Say what a database holds."""
    from core.database.reader import DatabaseReader

    stats = DatabaseReader(database).read_stats()
    if as_json:
        print_json(serialize_stats(stats))
        return
    rows = [
        ("Method", stats.method),
        ("Images", f"{stats.image_count:,}"),
        ("Views", f"{stats.view_count:,}"),
        ("Skipped", f"{stats.skipped_count:,}"),
        ("Size", f"{database.stat().st_size / 1e6:,.1f} MB"),
        ("Complete", "yes" if stats.is_complete else "no, only partly built: `sightline build DB` resumes it"),
    ]
    if stats.needs_refit:
        rows.append(("Model", "fitted on a small part of these images: `sightline refit DB` fits it afresh"))
    print_table(("", ""), rows)


def list_images(database: options.Database, as_json: options.Json = False) -> None:
    """List the indexed images."""
    from core.database.reader import DatabaseReader

    reader = DatabaseReader(database)
    if not reader.read_stats().is_complete:
        print_note(f"{database} is only partly built. `sightline build DB` resumes it.")
    images = reader.iterate_images()
    if as_json:
        for image in images:
            print_json(image)
    else:
        rows = (
            (
                formatting.format_coordinates(image["lat"], image["lon"]),
                formatting.format_heading(image["heading"]),
                image["image"],
            )
            for image in images
        )
        print_table(("Position", "Heading", "Image"), rows)


def list_sources(database: options.Database, as_json: options.Json = False) -> None:
    """List a database's sources."""
    from core.database.reader import DatabaseReader

    source_stats = DatabaseReader(database).read_source_stats()
    if as_json:
        for source in source_stats:
            print_json(serialize_source(source))
    else:
        rows = (
            (
                f"{source.image_count:,}",
                f"{source.skipped_count:,}",
                "yes" if source.is_complete else "no",
                source.location,
            )
            for source in source_stats
        )
        print_table(("Images", "Skipped", "Complete", "Source"), rows)


def list_skipped(
    database: options.Database,
    csv_path: Annotated[Path | None, typer.Option("--csv", metavar="FILE", help="Write them to a CSV file.")] = None,
    as_json: options.Json = False,
) -> None:
    """List the pictures that were skipped, and why."""
    from core.database.reader import DatabaseReader

    entries = DatabaseReader(database).read_skipped_images()
    if csv_path:
        from core.export.output_files import InputFiles
        from core.export.skipped_images import export_skipped

        export_skipped(csv_path, entries, InputFiles(database))
    elif as_json:
        for entry in entries:
            print_json(serialize_skipped(entry))
    else:
        print_table(("Reason", "Image"), ((entry.reason, entry.image_path) for entry in entries))


COMMANDS: options.Commands = {"info": print_info, "list": list_images, "sources": list_sources, "skipped": list_skipped}
