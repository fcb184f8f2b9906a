"""Text about a build, its preview and its cost, shared by the wizard and `sightline build`."""

from typing import TYPE_CHECKING

from core.common.formatting import format_count

if TYPE_CHECKING:
    from core.database.reader import DatabaseStats
    from core.indexing.cost_estimate import BuildCostEstimate
    from core.sources.preview import SourcePreview

NEEDS_REFIT_MESSAGE = (
    "The database has outgrown the sample that its model was fitted on, and a refit would make it more accurate."
)


def format_duration(seconds: float) -> str:
    if seconds < 90:
        return format_count(max(1, round(seconds)), "second")
    return format_count(round(seconds / 60), "minute") if seconds < 5400 else f"{seconds / 3600:,.1f} hours"


def format_size(byte_count: float) -> str:
    return f"{max(1, byte_count / 1e6):.0f} MB" if byte_count < 1e9 else f"{byte_count / 1e9:,.1f} GB"


def format_preview(preview: SourcePreview) -> str:
    parts = [
        format_count(preview.image_count, "picture") + (f" {preview.location_label}" if preview.location_label else "")
    ]
    if preview.remote_image_count is not None:
        parts.append(f"thinned from {preview.remote_image_count:,}")
    if preview.view_count > preview.image_count:
        parts.append(f"about {preview.view_count:,} views once panoramas are cut")
    if preview.skipped:
        parts.append(f"{len(preview.skipped):,} will be skipped")
    return "; ".join(parts)


def format_cost_estimate(estimate: BuildCostEstimate) -> str:
    text = (
        f"About {format_duration(estimate.seconds)} on this machine, and {format_size(estimate.database_bytes)} of disk"
    )
    return (
        f"{text}, plus {format_size(estimate.download_bytes)} to download." if estimate.download_bytes else f"{text}."
    )


def format_stats(stats: DatabaseStats) -> str:
    images, views = format_count(stats.image_count, "image"), format_count(stats.view_count, "view")
    return f"{images}, {views}, {stats.skipped_count:,} skipped"
