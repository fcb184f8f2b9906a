"""Detection of each table column's role, from its header and the first rows."""

import re
from collections.abc import Mapping, Sequence

from core.geo.coordinates import WKT_PREFIX, split_position
from core.imaging.decode import IMAGE_SUFFIXES
from core.sources.headers import DEGREE_WORDS, NAMES_BY_ROLE, Header, parse_header
from core.sources.source import ColumnRole

SampleRows = Sequence[Sequence[str]]  # A table's first rows.

_POSITION_FORMS: tuple[tuple[ColumnRole, ...], ...] = (("lat", "lon"), ("x", "y"), ("position",))
_RANKS = {name: (role, rank) for role, names in NAMES_BY_ROLE.items() for rank, name in enumerate(names)}
_GENERIC_FILE_NAMES = ("name", "label", "photoid")
_UNSIGNED_ANGLE = re.compile(r"\d+ deg \d+' [\d.]+\"")


def find_columns(
    header: Sequence[str], overrides: Mapping[ColumnRole, str], sample: SampleRows = ()
) -> dict[ColumnRole, int]:
    """Return the column index for each role. `overrides` maps roles to column names; an empty name omits its role."""
    titles = [cell.strip().casefold() for cell in header]
    requested = {role: name.strip().casefold() for role, name in overrides.items()}
    columns = {role: titles.index(name) for role, name in requested.items() if name and name in titles}
    headers = list(map(parse_header, header))
    detected: dict[ColumnRole, list[int]] = {}
    for index in sorted(range(len(headers)), key=lambda index: _rank_header(headers[index])):
        if index not in columns.values() and (role := _get_role(headers[index])):
            detected.setdefault(role, []).append(index)
    if sample:
        detected["file"] = _filter_file_columns(headers, detected.get("file", []), sample)
        detected["position"] = [index for index in detected.get("position", []) if _has_positions(sample, index)]
    if "sourcefile" in (header.name for header in headers):
        detected.pop("fov", None)  # ExifTool's spans the longer side. The image's own focal length is exact.
    columns = {role: indexes[0] for role, indexes in detected.items() if indexes and role not in overrides} | columns
    if {"lat", "lon"} <= columns.keys():
        for role, index in _find_hemisphere_columns(headers, columns, sample).items():
            if role not in overrides and not (index == columns.get("heading") and "heading" in overrides):
                columns = {key: value for key, value in columns.items() if (key, value) != ("heading", index)}
                columns.setdefault(role, index)
    forms = [form for form in _POSITION_FORMS if set(form) <= columns.keys()]
    if len(forms) > 1 and lacks_hemispheres(header, columns, sample):
        forms.append(forms.pop(0))
    selected_form = max(forms, key=lambda form: all(map(overrides.get, form)), default=None)
    unused_roles = {role for form in _POSITION_FORMS for role in form if selected_form and form != selected_form}
    return {role: index for role, index in columns.items() if role not in unused_roles}


def has_position(columns: Mapping[ColumnRole, int]) -> bool:
    return any(set(form) <= columns.keys() for form in _POSITION_FORMS)


def has_image_suffix(name: str) -> bool:
    """Return whether `name` is the path of a local image file."""
    return name[name.rfind(".") :].strip().lower() in IMAGE_SUFFIXES and not name.startswith(("http:", "https:"))


def lacks_hemispheres(header: Sequence[str], columns: Mapping[ColumnRole, int], sample: SampleRows) -> bool:
    """Return whether the coordinates are ExifTool's raw GPS tags, which are unsigned, without their reference tags."""
    if not {"lat", "lon"} <= columns.keys() or {"lat_ref", "lon_ref"} <= columns.keys():
        return False
    longitude, values = parse_header(header[columns["lon"]]), get_values(sample, columns["lon"])
    is_raw = longitude.group == "gps" or (longitude.group == "exif" and not any("-" in value for value in values))
    return longitude.name == "gpslongitude" and (is_raw or any(map(_UNSIGNED_ANGLE.fullmatch, values)))


def get_values(sample: SampleRows, index: int) -> list[str]:
    """Return the non-empty cells of column `index`."""
    return [row[index].strip() for row in sample if 0 <= index < len(row) and row[index].strip()]


def _get_role(header: Header) -> ColumnRole | None:
    role = _RANKS[header.name][0] if header.name in _RANKS else None
    is_fraction = header.qualifiers & {"min", "minutes", "sec", "seconds"} and not header.qualifiers & DEGREE_WORDS
    if role in ("lat", "lon", "x", "y", "heading", "fov") and is_fraction:
        return None
    return None if role == "fov" and header.qualifiers & {"v", "vertical", "diagonal"} else role


def _rank_header(header: Header) -> tuple[bool, bool, int, bool, int]:
    """Return a sort key: true north before magnetic, whole angles before their parts, and signed values first."""
    role, rank = _RANKS.get(header.name, (None, 0))
    is_part = role in ("lat", "lon") and header.qualifiers in ({"m"}, {"s"})
    return role == "heading" and header.is_magnetic, is_part, rank, header.group != "composite", len(header.qualifiers)


def _filter_file_columns(headers: Sequence[Header], candidates: list[int], sample: SampleRows) -> list[int]:
    """Prefer a column of image names. QGIS, for one, has the path in `photo` and only the stem in `filename`."""
    image_columns = [index for index in range(len(headers)) if any(map(has_image_suffix, get_values(sample, index)))]
    if matching_columns := [index for index in candidates if index in image_columns]:
        return matching_columns
    # A generic column such as `name` is rejected if another column has image names. The user must then select one.
    return [index for index in candidates if not (image_columns and headers[index].name in _GENERIC_FILE_NAMES)]


def _has_positions(sample: SampleRows, index: int) -> bool:
    values = get_values(sample, index)
    return not values or any(WKT_PREFIX.match(value) or split_position(value) for value in values)


def _find_hemisphere_columns(
    headers: Sequence[Header], columns: Mapping[ColumnRole, int], sample: SampleRows
) -> dict[ColumnRole, int]:
    """Find a pair of N/S and E/W columns beside the coordinates under any header, or one column for both."""

    def has_only(index: int, words: set[str]) -> bool:
        values = {value.lower() for value in get_values(sample, index)}
        return bool(values) and values <= words

    for offset in (1, -1):
        lat_index, lon_index = columns["lat"] + offset, columns["lon"] + offset
        if has_only(lat_index, {"n", "s", "north", "south"}) and has_only(lon_index, {"e", "w", "east", "west"}):
            return {"lat_ref": lat_index, "lon_ref": lon_index}
    shared_index = next((index for index, header in enumerate(headers) if header.name == "hemisphere"), None)
    return {} if shared_index is None else {"lat_ref": shared_index, "lon_ref": shared_index}
