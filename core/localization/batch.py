"""Batch localization of image files, directories and videos."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from core.common.errors import FileError
from core.common.progress import Progress, Task, run_task
from core.imaging.decode import IMAGE_SUFFIXES
from core.imaging.video import VIDEO_SUFFIXES, read_video_metadata
from core.localization.query_options import QueryOptions
from core.localization.result import Candidate, FinalResult, LocalizationResult, StrippedResult
from core.sources.directory import RAW_SUFFIXES, list_image_files
from core.sources.exif import read_metadata

if TYPE_CHECKING:
    from core.localization.localizer import Localizer

DEFAULT_FRAME_INTERVAL_S = 1.0


@dataclass(frozen=True)
class QueryInput:
    query_path: Path
    frame: float | None = None  # Seconds into a video.


@dataclass(frozen=True)
class QueryError:
    query_path: Path
    message: str


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def iterate_query_inputs(
    paths: Sequence[Path], frame_interval_s: float = DEFAULT_FRAME_INTERVAL_S
) -> Iterator[QueryInput | QueryError]:
    """Yield an input for each image in `paths`, and one every `frame_interval_s` seconds of each video."""
    for path in paths:
        if path.is_dir():
            files = list(list_image_files(path, IMAGE_SUFFIXES | VIDEO_SUFFIXES | RAW_SUFFIXES))
            yield from (query_inputs := list(iterate_query_inputs(files, frame_interval_s)))
            if not query_inputs:
                yield QueryError(path, f"{path}: the directory contains no images or videos")
        elif is_video(path):
            try:
                duration_s = read_video_metadata(path).duration_seconds
            except FileError as error:
                yield QueryError(path, str(error))
                continue
            yield from (
                QueryInput(path, round(float(frame), 3))
                for frame in np.arange(0, max(duration_s, frame_interval_s / 2), frame_interval_s)
            )
        else:
            yield QueryInput(path)


def localize_batch(
    localizer: Localizer, query_inputs: Sequence[QueryInput | QueryError], top_k: int, options: QueryOptions
) -> Task[list[StrippedResult | QueryError]]:
    """Return a stripped result or an error for each of `query_inputs`. An unreadable file does not stop the batch.

    Each outcome is also reported in `Progress.partial` as soon as it is available.
    """
    outcomes: list[StrippedResult | QueryError] = []
    yield Progress("Locating photos", 0, len(query_inputs))
    for query_input in query_inputs:
        outcome = localize_input(localizer, query_input, top_k, options)
        outcomes.append(strip_images(outcome) if isinstance(outcome, FinalResult) else outcome)
        yield Progress("Locating photos", len(outcomes), len(query_inputs), outcomes[-1])
    return outcomes


def localize_input(
    localizer: Localizer, query_input: QueryInput | QueryError, top_k: int, options: QueryOptions
) -> FinalResult | QueryError:
    if isinstance(query_input, QueryError):
        return query_input
    try:
        return run_task(
            localizer.localize_image(query_input.query_path, top_k, replace(options, frame=query_input.frame))
        )
    except FileError as error:
        return QueryError(query_input.query_path, str(error))


def strip_images(result: FinalResult) -> StrippedResult:
    """Return `result` without its images, features and matches, so that thousands fit in memory."""
    shortlist, background = (
        [c.strip_matches() for c in group] for group in (result.shortlist, result.background_candidates)
    )
    shared_fields = _replace_shortlist(result, shortlist).get_shared_fields()
    shared_fields["background_candidates"] = background
    return StrippedResult(**shared_fields)


def recompute_matches(localizer: Localizer, stripped: LocalizationResult, options: QueryOptions) -> Task[FinalResult]:
    """Localize the query again, and return its images and matches with the ranking and verdict of `stripped`."""
    recomputed = yield from localizer.localize_image(
        stripped.query_path, len(stripped.candidates), replace(options, frame=stripped.frame)
    )
    return attach_matches(stripped, recomputed)


def attach_matches(stripped: LocalizationResult, source: FinalResult) -> FinalResult:
    """Return `stripped` with the images and matches of `source`, a result for the same query and options."""
    by_view_id = {candidate.reference.view_id: candidate for candidate in source.shortlist}
    if by_view_id.keys() != {candidate.reference.view_id for candidate in stripped.shortlist}:
        return source  # The query file has changed.
    shortlist = [replace(by_view_id[c.reference.view_id], score=c.score, weight=c.weight) for c in stripped.shortlist]
    restored = replace(_replace_shortlist(stripped, shortlist), background_candidates=source.background_candidates)
    return FinalResult(**restored.get_shared_fields(), views=source.views, view_features=source.view_features)


def smooth_batch(
    localizer: Localizer, outcomes: Sequence[LocalizationResult | QueryError]
) -> Task[list[LocalizationResult | QueryError]]:
    """Return `outcomes` smoothed as a sequence: by capture time if every query has one, else in the given order."""
    from core.localization.sequence import smooth_sequence

    results = [(index, outcome) for index, outcome in enumerate(outcomes) if isinstance(outcome, LocalizationResult)]
    times = {index: time for index, result in results if (time := _read_capture_time(result))}
    if len(times) == len(results):
        results.sort(key=lambda pair: times[pair[0]])
    smoothed = yield from smooth_sequence(localizer, [result for _, result in results])
    by_index = {index: result for (index, _), result in zip(results, smoothed, strict=True)}
    return [by_index.get(index, outcome) for index, outcome in enumerate(outcomes)]


def _replace_shortlist(result: LocalizationResult, shortlist: list[Candidate]) -> LocalizationResult:
    candidates = [*shortlist, *result.candidates[len(shortlist) :]][: len(result.candidates)]
    return replace(result, shortlist=shortlist, candidates=candidates)


def _read_capture_time(result: LocalizationResult) -> datetime | None:
    with suppress(FileError):
        if result.frame is None and (date := read_metadata(result.query_path).date):
            return date.replace(tzinfo=None)
    return None
