"""Creating, resuming and extending a database: scan the sources, then index the pending images."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from core.common.errors import FileError, SightlineError
from core.common.progress import Progress, Task
from core.database.build_config import BuildConfig, resolve_build_config, serialize_build_config
from core.database.listings import create_listing_tables
from core.database.reader import DatabaseStats
from core.database.relocation import relink_moved_sources
from core.database.stored_method import load_method
from core.database.writer import DatabaseWriter, acquire_write_lock, create_database, delete_database
from core.features.device import DeviceConfig
from core.indexing.extract import LOCAL_EXTRACTOR, Extractor
from core.indexing.index_images import index_pending_images
from core.indexing.refit import MissingOriginalsError, refit_locked
from core.indexing.repair import prepare_repairs
from core.indexing.scan import scan_sources
from core.sources.dispatch import check_source
from core.sources.source import SourceConfig


def build_database(
    path: Path,
    sources: Sequence[Path | SourceConfig],
    device_config: DeviceConfig,
    method_name: str | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    has_positions: bool | None = None,
    layout: str | None = None,
    extractor: Extractor = LOCAL_EXTRACTOR,
) -> Task[DatabaseStats]:
    """Add `sources` to the database at `path`, which is created if necessary, and index their images.

    With no `sources`, it resumes an incomplete build, or checks and repairs a complete database. Options that are None
    keep their stored values. A new database has positions unless `has_positions` is False. `layout` is the key in
    `LAYOUTS` of the perspective views that are rendered from each panorama.
    """
    added_sources = [SourceConfig.from_location(source) for source in sources]
    for source in added_sources:
        check_source(source)
    with acquire_write_lock(path):
        config = resolve_build_config(path, method_name, settings or {}, has_positions, layout)
        if is_new := not config.is_stored:
            create_database(path, first_sources=added_sources, **serialize_build_config(config, device_config))
        else:
            _check_config_matches(path, config, device_config, method_name, settings or {}, has_positions, layout)
        writer = DatabaseWriter(path)
        repair_error = None
        if not added_sources and writer.read_stats().is_complete:
            repair_error = yield from prepare_repairs(writer, device_config)
        elif not is_new:
            yield from load_method(writer, device_config)  # Mismatched weights fail before anything is written.
        try:
            yield from _scan_with_new_sources(writer, added_sources)
            if writer.read_stats().pending_count:
                yield from _load_method_and_index(writer, device_config, extractor)
            if not writer.read_stats().image_count:
                skipped_images = writer.read_skipped_images()[:10]
                reasons = "".join(f"\n  {skipped.image_path}: {skipped.reason}" for skipped in skipped_images)
                raise FileError(path, f"nothing was indexed{reasons or ': the sources contain no images'}")
        except SightlineError:
            with suppress(FileError):
                if is_new and not (stats := writer.read_stats()).image_count + stats.pending_count:
                    delete_database(path)
            raise
        if repair_error:
            raise repair_error
        return writer.read_stats()


def _check_config_matches(
    path: Path,
    stored_config: BuildConfig,
    device_config: DeviceConfig,
    method_name: str | None,
    settings: Mapping[str, Any],
    has_positions: bool | None,
    layout: str | None,
) -> None:
    """Raise FileError if an option that is given differs from its value in `stored_config`."""
    if method_name not in (None, stored_config.method):
        raise FileError(path, f"it uses the method {stored_config.method}. Refit it to change to {method_name}")
    if settings:
        requested = serialize_build_config(stored_config.with_overrides(None, settings), device_config)["settings"]
        if requested != stored_config.settings:
            differences = ", ".join(
                f"{name} is {stored_config.settings.get(name)}, not {requested.get(name)}"
                for name in sorted({*requested, *stored_config.settings})
                if requested.get(name) != stored_config.settings.get(name)
            )
            raise FileError(path, f"it was built with other settings ({differences}). Refit it to change them")
    if has_positions not in (None, stored_config.has_positions):
        raise FileError(path, f"it was built {'with' if stored_config.has_positions else 'without'} positions")
    if layout not in (None, stored_config.layout):
        raise FileError(path, f"it uses the panorama layout {stored_config.layout}, not {layout}")


def _scan_with_new_sources(writer: DatabaseWriter, added_sources: list[SourceConfig]) -> Task[None]:
    """Store `added_sources`, and scan all unscanned sources.

    A source that is added again keeps its stored value of each option that is not set. If the scan fails, the new
    sources without images are deleted.
    """
    with writer.begin_transaction(write=True) as connection:
        create_listing_tables(connection)
    relink_moved_sources(writer, added_sources)
    stored_sources = {source.location: source for source in writer.read_sources()}
    writer.add_sources(
        stored_sources.get(source.location, source).with_options(**source.model_dump(exclude_unset=True))
        for source in added_sources
    )
    try:
        yield from scan_sources(writer)
    except SightlineError:
        with suppress(FileError):
            writer.delete_empty_sources({source.location for source in added_sources} - stored_sources.keys())
        raise


def _load_method_and_index(writer: DatabaseWriter, device_config: DeviceConfig, extractor: Extractor) -> Task[None]:
    yield Progress("Loading the model")
    method = yield from load_method(writer, device_config)
    stats = writer.read_stats()
    # With few indexed views, a refit costs about as much as extracting the sample, so it needs no confirmation.
    if stats.needs_refit and stats.view_count <= 2 * method.sample_size:
        with suppress(MissingOriginalsError):
            yield from refit_locked(writer, device_config, None, {}, extractor)
            method = yield from load_method(writer, device_config)
    yield from index_pending_images(writer, method, extractor)
