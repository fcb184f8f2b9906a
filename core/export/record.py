"""The exported form of a localization result, with the analyst's decisions applied."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from core.annotations.store import Annotation, format_reference_name, read_annotation
from core.common.errors import FileError
from core.common.formatting import format_frame_name
from core.localization.batch import QueryError
from core.localization.result import LocalizationResult, PositionClaim, Verdict


@dataclass(frozen=True)
class ExportRecord:
    """One row of an export. Angles are in degrees, and `frame` is a video timestamp in seconds."""

    query_path: Path
    frame: float | None = None
    lat: float | None = None
    lon: float | None = None
    heading: float | None = None
    radius_m: float | None = None
    verdict: Verdict | None = None  # The verdict of the search, independent of `decision`.
    confidence: float | None = None
    decision: str | None = None  # "pinned", "accepted", or "rejected" if the first candidate was rejected.
    match: str | None = None  # The name of the reference image that supplies the position.
    attribution: str | None = None
    reasons: str | None = None
    note: str | None = None
    error: str | None = None
    match_probability: float | None = None
    claims: Sequence[PositionClaim] = ()
    annotation: Annotation | None = None  # The origin of `decision` and `note`. It is not exported.

    @property
    def name(self) -> str:
        return format_frame_name(self.query_path.name, self.frame)


def is_position_rejected(result: LocalizationResult, annotation: Annotation | None) -> bool:
    """Return whether the analyst rejected the first candidate and set no other position."""
    if not annotation or annotation.manual_position or not result.candidates:
        return False
    return annotation.rejects_image(result.candidates[0].reference)


def make_export_record(result: LocalizationResult | QueryError, annotation: Annotation | None = None) -> ExportRecord:
    """Return `result` with `annotation` applied. If `annotation` is None, it is read from the annotation store."""
    if isinstance(result, QueryError):
        return ExportRecord(result.query_path, error=result.message)
    if annotation is None:
        try:
            annotation = read_annotation(result.query_path, result.frame)
        except FileError as error:
            # A missing query image is tolerated. An unreadable store is not, as decisions would be dropped silently.
            if error.path != result.query_path:
                raise
    record = ExportRecord(
        result.query_path,
        result.frame,
        verdict=result.verdict,
        confidence=result.confidence,
        match_probability=result.match_probability,
        claims=result.claims,
        reasons=" ".join(result.reasons),
        note=annotation.note or None if annotation else None,
        annotation=annotation,
    )
    if annotation and (manual := annotation.manual_position):
        references = (candidate.reference for candidate in result.shortlist)
        accepted_reference = next(filter(annotation.accepts_image, references), None)
        return replace(
            record,
            lat=manual.lat,
            lon=manual.lon,
            heading=manual.heading,
            match=manual.image,
            decision="accepted" if manual.image else "pinned",
            attribution=accepted_reference.attribution if accepted_reference else manual.attribution,
            confidence=None,
            match_probability=None,
        )
    if is_position_rejected(result, annotation):
        return replace(record, decision="rejected", confidence=None, match_probability=None)
    if not (position := result.position):
        return record
    best_reference = result.candidates[0].reference
    record = replace(record, lat=position.lat, lon=position.lon, heading=position.heading, radius_m=result.radius_m)
    return replace(record, match=format_reference_name(best_reference), attribution=best_reference.attribution)
