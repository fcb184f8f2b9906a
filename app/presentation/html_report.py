"""The self-contained HTML report. It has no script and no external resource, so opening it contacts no server."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from PIL import Image

from app.presentation import result_text
from core.common import formatting
from core.common.progress import run_task
from core.database.reference_images import read_reference_image
from core.export.accepted_candidate import find_accepted_candidate
from core.export.output_files import InputFiles, write_output
from core.export.record import ExportRecord
from core.geo.geodesy import EnuFrame
from core.imaging.heatmap import colorize_heatmap
from core.localization.batch import QueryError, recompute_matches
from core.localization.navigation import iterate_bearing_rays
from core.localization.query_options import QueryOptions
from core.localization.result import Candidate, FinalResult, LocalizationResult
from resources import get_resource_path

if TYPE_CHECKING:
    from core.localization.localizer import Localizer

LARGE_IMAGE_SIDE, THUMBNAIL_SIDE = 900, 280
MAP_SIZE = np.array([960, 420])
MAP_RADIUS_M = 1000
LISTED_CANDIDATE_COUNT = 10


@dataclass(frozen=True)
class ListedCandidate:
    candidate: Candidate
    label: str  # The rank, or a bullet for an accepted view that is not on the shortlist.
    decision: str | None  # accepted or rejected.


def render_report_section(
    localizer: Localizer, options: QueryOptions, result: LocalizationResult | QueryError, record: ExportRecord
) -> str:
    """Return the HTML section for `result`, with the analyst's decision and note from `record`."""
    context: dict[str, Any] = {"result": None, "map": None, "pair": None}
    if isinstance(result, LocalizationResult):
        if not isinstance(result, FinalResult):
            result = run_task(recompute_matches(localizer, result, options))
        listed_candidates = _list_candidates(localizer, result, record)
        references = [entry.candidate.reference for entry in listed_candidates]
        references += [observation.reference for landmark in result.landmarks for observation in landmark.observations]
        thumbnails = {
            reference.view_id: read_reference_image(localizer.reader, reference, THUMBNAIL_SIDE)
            for reference in references
        }
        context = {"result": result, "thumbnails": thumbnails, "listed_candidates": listed_candidates}
        compared_entry = next(
            (entry for entry in listed_candidates if entry.decision == "accepted"), next(iter(listed_candidates), None)
        )
        # A pin, a rejection, or an accepted view that this database lacks is not the first candidate's position.
        is_highlighted = compared_entry and compared_entry.decision == record.decision != "rejected"
        context |= {"compared_entry": compared_entry, "highlighted": compared_entry if is_highlighted else None}
        context |= {
            "map": _build_map_figure(localizer, result, record, listed_candidates),
            "pair": compared_entry and _build_match_figure(localizer, result, compared_entry.candidate),
        }
        context["search"] = {
            "Ranked by": result_text.RANKING_LABELS[options.ranking or localizer.method.verification_config.ranking],
            "Edits": ", ".join(result_text.format_transform(options)) or "none",
            "Limits": ", ".join(result_text.format_search_filter(options.search_filter)) or "none",
        }
    return _get_environment().get_template("report_section.html").render(context, record=record)


def write_report(path: Path, localizer: Localizer, sections: Sequence[str], inputs: InputFiles) -> None:
    """Write `sections` and the settings of `localizer` to `path`, which must not be one of `inputs`."""
    stats, method_settings = localizer.stats, localizer.method.settings.model_dump()
    device_config = localizer.method.device_config
    settings = {
        "Database": formatting.join_parts(
            localizer.reader.path.name, formatting.format_count(stats.image_count, "image")
        ),
        "Method": formatting.join_parts(stats.method, *(f"{key} {value}" for key, value in method_settings.items())),
        "Calibration": formatting.format_count(localizer.classifier.calibration.query_count, "labelled photo"),
        "Made": f"{datetime.now():%Y-%m-%d %H:%M} by Sightline {version('sightline')} on {device_config}",
    }
    page = _get_environment().get_template("report.html").render(sections=sections, settings=settings)
    write_output(path, page.encode(errors="replace"), inputs)


def _list_candidates(localizer: Localizer, result: FinalResult, record: ExportRecord) -> list[ListedCandidate]:
    """Return the first `LISTED_CANDIDATE_COUNT` candidates, and the accepted one whatever its rank."""
    accepted = find_accepted_candidate(localizer, result, record.annotation)
    rankings = (result.shortlist, result.candidates)
    ranks = {
        candidate.reference.view_id: str(rank) for ranking in rankings for rank, candidate in enumerate(ranking, 1)
    }
    candidates = {candidate.reference.view_id: candidate for candidate in result.candidates[:LISTED_CANDIDATE_COUNT]}
    if accepted:
        candidates[accepted.reference.view_id] = accepted

    def get_decision(candidate: Candidate) -> str | None:
        if candidate is accepted:
            return "accepted"
        return "rejected" if record.annotation and record.annotation.rejects_image(candidate.reference) else None

    return [
        ListedCandidate(candidate, ranks.get(view_id, "•"), get_decision(candidate))
        for view_id, candidate in candidates.items()
    ]


def _build_match_figure(localizer: Localizer, result: FinalResult, candidate: Candidate) -> dict[str, Any] | None:
    """Return the template values that show the query beside `candidate`, or None if it has no matches.

    Coordinates are in units of the image height.
    """
    from core.matching.subpixel import refine_keypoints

    if not candidate.matches or candidate.heatmap is None:
        return None
    images = (
        result.views[candidate.query_view_index].image,
        read_reference_image(localizer.reader, candidate.reference, LARGE_IMAGE_SIDE // 2),
    )
    widths = [image.width / image.height for image in images]
    x_offsets = [0, widths[0] + 0.03]
    lines = refine_keypoints(*images, candidate.matches).inliers * [[widths[0], 1], [widths[1], 1]]
    lines = lines + np.array([[0, 0], [x_offsets[1], 0]])
    heatmaps = map(
        colorize_heatmap, (result.view_features[candidate.query_view_index].local_features.heatmap, candidate.heatmap)
    )
    panes = list(zip(images, heatmaps, x_offsets, widths, strict=True))
    return {"panes": panes, "lines": lines.round(4).tolist(), "width": x_offsets[1] + widths[1]}


def _build_map_figure(
    localizer: Localizer, result: LocalizationResult, record: ExportRecord, listed_candidates: Sequence[ListedCandidate]
) -> dict[str, Any] | None:
    """Return the template values of the map, in pixels with north up, or None if no candidate has a position."""
    # Drawn in this order, so that the accepted candidate and then the best lie on top.
    mapped_entries = sorted(
        (entry for entry in reversed(listed_candidates) if entry.candidate.position),
        key=lambda entry: entry.decision == "accepted",
    )
    positions = [entry.candidate.position for entry in mapped_entries if entry.candidate.position]
    if not positions:
        return None
    centre = positions[-1] if record.lat is None or record.lon is None else (record.lat, record.lon)
    frame = EnuFrame(*centre)
    metres = frame.to_east_north(*np.array([centre, *positions]).T)
    metres = metres[np.linalg.norm(metres, axis=1) < MAP_RADIUS_M]
    middle = (metres.min(0) + metres.max(0)) / 2
    scale = float((MAP_SIZE / (np.ptp(metres, axis=0) * 1.15 + 220)).min())

    def to_pixels(points: Any) -> np.ndarray:
        east_north = frame.to_east_north(*np.reshape(points, (-1, 2)).T)
        return ((east_north - middle) * [scale, -scale] + MAP_SIZE / 2).round(1)

    coverage = to_pixels(np.column_stack([localizer.view_table.lat, localizer.view_table.lon]))
    coverage = np.unique((coverage[((coverage > 0) & (coverage < MAP_SIZE)).all(1)] / 3).round() * 3, axis=0)
    scale_bar_m = next(length for length in (1000, 500, 200, 100, 50, 20, 10) if length * scale < 200)
    return {
        "size": MAP_SIZE,
        "coverage": "".join(f"M{x:.0f} {y:.0f}h0" for x, y in coverage),
        "candidates": list(zip(mapped_entries, to_pixels(positions).tolist(), strict=True)),
        "position": None if record.lat is None else (*to_pixels(centre)[0], (record.radius_m or 0) * scale),
        "lines": [to_pixels(line).tolist() for landmark in result.landmarks for line in iterate_bearing_rays(landmark)],
        "landmarks": [to_pixels(landmark.position)[0] for landmark in result.landmarks if landmark.position],
        "scale_bar": (scale_bar_m, scale_bar_m * scale),
    }


def _encode_data_url(image: Image.Image, max_side: int = LARGE_IMAGE_SIDE) -> str:
    """Return `image` as a JPEG data URL of at most `max_side` pixels, without any of the file's metadata."""
    thumbnail, buffer = image.convert("RGB"), BytesIO()
    thumbnail.info = {}
    thumbnail.thumbnail((max_side, max_side))
    thumbnail.save(buffer, "JPEG", quality=82)
    return f"data:image/jpeg;base64,{b64encode(buffer.getvalue()).decode()}"


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(get_resource_path("")), autoescape=True, undefined=StrictUndefined
    )
    environment.globals.update(
        result_text=result_text, formatting=formatting, encode_data_url=_encode_data_url, THUMBNAIL_SIDE=THUMBNAIL_SIDE
    )
    return environment
