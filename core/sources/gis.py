"""KML, KMZ, GeoPackage and Shapefile manifests, read with GDAL.

GDAL chooses a driver by content, and some drivers follow references to other files and to URLs. So only the three
drivers that are needed stay registered, and they get bytes in memory, never a path.
"""

import shutil
import sqlite3
import struct
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any

import pyogrio
from pyogrio import raw
from pyogrio._ogr import _register_drivers

from core.common.errors import FileError
from core.common.files import MAX_BYTES, check_size
from core.common.parsing import format_cell
from core.geo.crs import is_local_crs
from core.sources.columns import find_columns, has_image_suffix
from core.sources.kml import FIELD_PREFIX, normalize_kml
from core.sources.table_data import Row, Table, check_row_count

DRIVERS = frozenset({"LIBKML", "GPKG", "ESRI Shapefile"})
MAX_FEATURES = 1_000_000
MAX_LAYERS = 100
_SHAPEFILE_SUFFIXES = (".shp", ".shx", ".dbf", ".prj", ".cpg")
_SHAPEFILE_CODE = 9994
_SAMPLE_SIZE = 50
_GDAL_LOCK = Lock()  # Drivers must not be deregistered while another thread opens a dataset.


@dataclass(frozen=True)
class _Layer:
    crs: str  # Empty if the file declares none.
    geometries: Any  # An array of WKB.
    fields: dict[str, Any]  # An array for each attribute.

    def get_sample(self) -> list[list[str]]:
        columns = (array[:_SAMPLE_SIZE] for array in self.fields.values())
        return [list(map(format_cell, row)) for row in zip(*columns, strict=True)]

    def has_image_names(self) -> bool:
        return any(has_image_suffix(cell) for row in self.get_sample() for cell in row)

    def find_file_field(self) -> str | None:
        index = find_columns(list(self.fields), {}, self.get_sample()).get("file")
        return None if index is None else list(self.fields)[index]


def read_gis_table(path: Path) -> Table:
    """Return the features of every layer that lists images, with their coordinates and coordinate system first."""
    warnings.filterwarnings("ignore", module=r"pyogrio\.")  # It warns about in-memory files and measured geometries.
    try:
        with _GDAL_LOCK:
            _restrict_drivers()
            layers = _read_layers(path)
    except FileError:
        raise
    except OSError as error:
        raise FileError(path, error.strerror or "it cannot be read") from None
    except Exception as error:  # For a damaged file, pyogrio raises IndexError and UnboundLocalError besides its own.
        raise FileError(path, f"it is damaged, or not a {path.suffix.lower()} file ({_strip_path(error)})") from None
    if not layers:
        raise FileError(path, "it has no layer with features")
    layers = [layer for layer in layers if layer.has_image_names()] or layers
    # Layers may call their file attribute by different names. All go under the first layer's.
    if file_field := layers[0].find_file_field():
        for layer in layers[1:]:
            if other_field := layer.find_file_field():
                layer.fields[file_field] = layer.fields.pop(other_field)
    names = list(dict.fromkeys(name for layer in layers for name in layer.fields))
    geometry_columns: Any = {"x": 0, "y": 1, "crs": 2}
    return Table(
        ["X", "Y", "CRS", *names], _make_rows(layers, names), unit="feature", geometry_columns=geometry_columns
    )


@cache
def _restrict_drivers() -> None:
    """pyogrio cannot limit the drivers of one call, so the others are deregistered for the process."""
    skipped_drivers = ",".join(pyogrio.list_drivers().keys() - DRIVERS - {"MEM"})
    pyogrio.set_gdal_config_options({"GDAL_SKIP": skipped_drivers, "LIBKML_LAUNDER_FIELD_NAMES": False})
    _register_drivers()


def _read_layers(path: Path) -> list[_Layer]:
    layer_names: list[str | None] = [None]
    prefix = ""
    match path.suffix.lower():
        case ".gpkg":
            data, layer_names = _load_geopackage(path)
        case ".shp":
            data = _load_shapefile(path)
        case _:
            data, prefix = normalize_kml(path), FIELD_PREFIX
    layers, feature_count = [], 0
    for name in layer_names:
        feature_count += pyogrio.read_info(data, layer=name, force_feature_count=True)["features"]
        check_row_count(path, feature_count, MAX_FEATURES)
        meta, _, geometries, values = raw.read(data, layer=name, force_2d=True, datetime_as_string=True)
        if geometries is not None and len(geometries):
            crs = "" if not meta["crs"] or is_local_crs(meta["crs"]) else meta["crs"]
            fields = {
                field.removeprefix(prefix): array
                for field, field_type, array in zip(meta["fields"], meta["ogr_types"], values, strict=True)
                if field.startswith(prefix) and field_type != "OFTBinary"
            }
            layers.append(_Layer(crs, geometries, fields))
    return layers


def _load_geopackage(path: Path) -> tuple[bytes, list[str | None]]:
    """Return the database, with the edits in its write-ahead log, and the names of its feature tables."""
    log_path = Path(f"{path}-wal")
    files = {"": path} | ({"-wal": log_path} if log_path.is_file() else {})
    check_size(path, sum(file.stat().st_size for file in files.values()), MAX_BYTES)
    with ExitStack() as stack:
        copy_path = Path(stack.enter_context(TemporaryDirectory()), "copy")  # Opening the original would write to it.
        for suffix, file in files.items():
            shutil.copyfile(file, f"{copy_path}{suffix}")
        connection = stack.enter_context(closing(sqlite3.connect(copy_path)))
        objects = connection.execute("SELECT lower(name), rootpage FROM sqlite_master WHERE type IN ('table', 'view')")
        # A view or a virtual table has no pages. It is a query, which need not end.
        is_stored = {name: bool(page) for name, page in objects}
        if not all(stored for name, stored in is_stored.items() if str(name).startswith("gpkg")):
            raise FileError(path, "its GeoPackage metadata is a view, not a table. Export the layer again")
        rows = connection.execute("SELECT table_name FROM gpkg_geometry_columns").fetchall()
        if views := [name for (name,) in rows if not is_stored.get(str(name).lower())]:
            rows = [row for row in rows if row[0] not in views]
            if not rows:
                raise FileError(path, f"its layer {views[0]!r} is a view or is missing. Export it as a table")
        if len(rows) > MAX_LAYERS:
            raise FileError(path, f"it has more than {MAX_LAYERS} layers. Export the layer that lists the images")
        data = connection.serialize()
    return data[:18] + b"\1\1" + data[20:], [name for (name,) in rows]  # These two header bytes disable WAL mode.


def _load_shapefile(path: Path) -> bytes:
    """Return the files of a Shapefile as one uncompressed ZIP archive."""
    siblings = {file.suffix.lower(): file for file in path.parent.iterdir() if file.stem.lower() == path.stem.lower()}
    parts = {suffix: siblings[suffix] for suffix in _SHAPEFILE_SUFFIXES if suffix in siblings} | {".shp": path}
    if missing := [suffix for suffix in (".shx", ".dbf") if suffix not in parts]:
        raise FileError(path, f"{path.stem}{missing[0]}, which belongs to it, is not in its directory")
    check_size(path, sum(file.stat().st_size for file in parts.values()), MAX_BYTES)
    with path.open("rb") as main_file:  # GDAL reads the missing part of a truncated file as features without points.
        file_code, word_count = struct.unpack(">i20xi", main_file.read(28).ljust(28))
    if file_code != _SHAPEFILE_CODE or 2 * word_count > path.stat().st_size:
        raise FileError(path, "it is truncated, or not a Shapefile")
    with zipfile.ZipFile(buffer := BytesIO(), "w") as archive:
        for suffix, file in parts.items():
            archive.writestr(f"layer{suffix}", file.read_bytes())
    return buffer.getvalue()


def _make_rows(layers: list[_Layer], names: list[str]) -> Iterator[Row]:
    number = 0
    for layer in layers:
        arrays = [layer.fields.get(name) for name in names]
        for index, geometry in enumerate(layer.geometries):
            number += 1
            attributes = ("" if array is None else format_cell(array.item(index)) for array in arrays)
            yield number, [*_format_point(geometry), layer.crs, *attributes]


def _format_point(wkb: bytes | None) -> tuple[str, str]:
    """Return the texts of x and y for two-dimensional WKB. Any geometry but a single point gives a description."""
    if wkb is None:
        return "", ""
    byte_order = "<" if wkb[0] else ">"
    geometry_type, part_count = struct.unpack_from(f"{byte_order}II", wkb, 1)
    if geometry_type in (4, 7) and part_count == 1:  # A multipoint or a collection, of one geometry.
        return _format_point(wkb[9:])
    if geometry_type != 1:
        description = {2: "a line", 3: "a polygon"}.get(geometry_type, "a multipart geometry")
        return description, description
    x, y = struct.unpack_from(f"{byte_order}dd", wkb, 5)
    return format_cell(x), format_cell(y)


def _strip_path(error: Exception) -> str:
    """Return GDAL's message without the name of the in-memory file and the advice on drivers."""
    return " ".join(word for word in str(error).partition(";")[0].split() if "/vsi" not in word).rstrip(".")[:200]
