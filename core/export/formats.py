"""Exporting records as CSV, GeoJSON, KML and GPX. KML and GPX omit the records that have no position."""

import json
import re
from collections.abc import Callable, Sequence
from html import escape
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from core.common.csv_format import format_csv
from core.common.errors import FileError
from core.export.output_files import NO_INPUTS, InputFiles, write_output
from core.export.record import ExportRecord
from core.localization.result import ClaimOutcome, ClaimSource

_INVALID_XML_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def export_records(path: Path, records: Sequence[ExportRecord], inputs: InputFiles = NO_INPUTS) -> None:
    """Write `records` in the format that the suffix of `path` names."""
    check_export_suffix(path)
    content = _FORMATTER_BY_SUFFIX[path.suffix.lower()](records)
    write_output(path, content, inputs.with_paths(*{record.query_path for record in records}))


def check_export_suffix(path: Path) -> None:
    if path.suffix.lower() not in _FORMATTER_BY_SUFFIX:
        raise FileError(path, "name the export .csv, .geojson, .kml or .gpx")


def _serialize_record(record: ExportRecord) -> dict[str, Any]:
    """Return the exported columns in order. Users depend on them: append new ones, and never rename one."""
    claims = {claim.source: claim.outcome for claim in record.claims}
    return {
        "photo": str(record.query_path),
        "frame": record.frame,
        "lat": _round_optional(record.lat, 7),
        "lon": _round_optional(record.lon, 7),
        "heading": _round_optional(record.heading, 1),
        "radius_m": _round_optional(record.radius_m, 1),
        "verdict": record.verdict,
        "confidence": _round_optional(record.confidence, 3),
        "decision": record.decision,
        "match": record.match,
        "credit": record.attribution,
        "reasons": record.reasons,
        "note": record.note,
        "error": record.error,
        "match_probability": _round_optional(record.match_probability, 3),
        "claim": claims.get(ClaimSource.USER),
        "gps_claim": claims.get(ClaimSource.GPS),
    }


def _round_optional(value: float | None, digits: int) -> float | None:
    return None if value is None else round(value, digits)


def _format_csv(records: Sequence[ExportRecord]) -> bytes:
    header = list(_serialize_record(ExportRecord(Path())))
    return format_csv(header, (list(_serialize_record(record).values()) for record in records))


def _format_geojson(records: Sequence[ExportRecord]) -> bytes:
    features = [
        {
            "type": "Feature",
            "geometry": None if row["lat"] is None else {"type": "Point", "coordinates": [row["lon"], row["lat"]]},
            "properties": row,
        }
        for row in map(_serialize_record, records)
    ]
    return json.dumps({"type": "FeatureCollection", "features": features}, indent=1).encode()


def _format_kml(records: Sequence[ExportRecord]) -> bytes:
    root = Element("kml", xmlns="http://www.opengis.net/kml/2.2")
    document = SubElement(root, "Document")
    # Viewers render a balloon as HTML. This style limits it to the description, which is HTML-escaped.
    _add_text_elements(SubElement(SubElement(document, "Style", id="plain"), "BalloonStyle"), text="$[description]")
    for record in records:
        if record.lat is not None:
            placemark = SubElement(document, "Placemark")
            _add_text_elements(
                placemark, name=record.name, description=escape(_format_summary(record)), styleUrl="#plain"
            )
            extended_data = SubElement(placemark, "ExtendedData")
            for name, value in _serialize_record(record).items():
                if value is not None:
                    _add_text_elements(SubElement(extended_data, "Data", name=name), value=str(value))
            _add_text_elements(SubElement(placemark, "Point"), coordinates=f"{record.lon:.7f},{record.lat:.7f}")
    return _serialize_xml(root)


def _format_gpx(records: Sequence[ExportRecord]) -> bytes:
    root = Element("gpx", xmlns="http://www.topografix.com/GPX/1/1", version="1.1", creator="Sightline")
    for record in records:
        if record.lat is not None:
            point = SubElement(root, "wpt", lat=f"{record.lat:.7f}", lon=f"{record.lon:.7f}")
            _add_text_elements(
                point, name=record.name, desc=_format_summary(record), type=record.decision or str(record.verdict)
            )
    return _serialize_xml(root)


def _format_summary(record: ExportRecord) -> str:
    decision = record.decision and f"Position {record.decision} by the analyst."
    radius = record.radius_m and f"Within about {record.radius_m:.0f} m."
    warnings = [
        f"It contradicts {'its own GPS' if claim.source == ClaimSource.GPS else 'the claimed position'}."
        for claim in record.claims
        if claim.outcome == ClaimOutcome.CONTRADICTED
    ]
    verdict = f"Verdict: {record.verdict}."
    parts = (f"{record.name}:", decision, verdict, radius, *warnings, record.reasons, record.note)
    return " ".join(part for part in parts if part)


def _add_text_elements(parent: Element, **children: str) -> None:
    for tag, text in children.items():
        SubElement(parent, tag).text = _INVALID_XML_CHARACTERS.sub("\ufffd", text)


def _serialize_xml(root: Element) -> bytes:
    indent(root)
    return tostring(root, "utf-8", xml_declaration=True)


_FORMATTER_BY_SUFFIX: dict[str, Callable[[Sequence[ExportRecord]], bytes]] = {
    ".csv": _format_csv,
    ".geojson": _format_geojson,
    ".kml": _format_kml,
    ".gpx": _format_gpx,
}
