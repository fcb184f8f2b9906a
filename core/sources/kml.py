"""Normalization of KML and KMZ files for GDAL, and extraction of the images in a KMZ archive."""

import html
import math
import posixpath
import re
import zipfile
import zlib
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from typing import IO
from urllib.parse import unquote
from xml.etree.ElementTree import Element, ParseError, SubElement, tostring

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from core.common.errors import FileError
from core.common.files import MAX_BYTES, check_size
from core.common.parsing import parse_number
from core.common.paths import get_data_directory
from core.sources.columns import has_image_suffix
from core.sources.table_data import check_row_count

MAX_KML_BYTES = 100_000_000  # Unpacked. GDAL parses it whole.
MAX_PLACEMARKS = 250_000
MAX_ATTRIBUTES = 200
FIELD_PREFIX = "data_"  # Keeps attributes apart from the typed fields that GDAL adds, such as `timestamp`.
_IMAGE_SOURCE = re.compile(r"""(?i)<img\s[^<>]{0,500}?src\s*=\s*(?:"([^"<>]*)"|'([^'<>]*)'|([^\s<>]+))""")


def normalize_kml(path: Path) -> bytes:
    """Return a KML document of one layer, with a placemark for each image and no reference to another document.

    GDAL's driver omits every PhotoOverlay, and drops Data elements from a document that has a Schema. Here both become
    plain placemarks with Data.
    """
    placemarks: list[bytes] = []
    attribute_names: set[str] = set()
    has_network_link = False
    with _open_document(path) as file:
        for _, element in iterparse(file):
            element.tag = element.tag.rpartition("}")[2]
            has_network_link |= element.tag == "NetworkLink"
            if element.tag in ("Placemark", "PhotoOverlay"):
                for attributes in _read_attributes(element):
                    attribute_names.update(attributes)
                    placemarks.append(_make_placemark(element, attributes))
                element.clear()
                check_row_count(path, len(placemarks), MAX_PLACEMARKS)
                if len(attribute_names) > MAX_ATTRIBUTES:
                    raise FileError(path, f"it has more than {MAX_ATTRIBUTES} attributes. Export only those needed")
    if not placemarks:
        detail = ", only network links, which are never followed" if has_network_link else ""
        raise FileError(path, f"it has no placemarks{detail}")
    return b'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>%b</Document></kml>' % b"".join(placemarks)


def extract_images(path: Path, names: Iterable[str]) -> Generator[None, None, dict[str, Path]]:
    """Copy the members of a KMZ that `names` refer to into the data directory, and return their paths by name."""
    extracted = {}
    with _open_archive(path) as archive:
        base = posixpath.dirname(_find_document(path, archive).filename)
        members = {posixpath.normpath(member.filename.replace("\\", "/")): member for member in archive.infolist()}
        for name in names:
            member = members.get(posixpath.normpath(posixpath.join(base, name)))
            if member and has_image_suffix(name):
                content = archive.read(member)
                # The content names the directory, so an edited or moved KMZ gives its images the same paths.
                directory = get_data_directory() / "kmz" / sha256(content).hexdigest()[:20]
                target = directory / re.sub(r'[<>:"|?*\x00-\x1f]', "_", posixpath.basename(name))[-100:]
                if not target.is_file() or target.stat().st_size != len(content):
                    directory.mkdir(parents=True, exist_ok=True)
                    target.write_bytes(content)
                extracted[name] = target
                yield
    return extracted


@contextmanager
def _open_archive(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            check_size(path, sum(member.file_size for member in archive.infolist()), MAX_BYTES)
            yield archive
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, ValueError, OSError) as error:
        raise FileError(path, f"it cannot be unpacked as a KMZ archive ({error})") from None


def _find_document(path: Path, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    """Return the main document, which is the first KML file at the top level."""
    documents = [member for member in archive.infolist() if member.filename.lower().endswith(".kml")]
    if not documents:
        raise FileError(path, "the archive contains no KML file")
    return min(documents, key=lambda member: member.filename.count("/"))


@contextmanager
def _open_document(path: Path) -> Iterator[IO[bytes]]:
    with ExitStack() as stack:
        if path.suffix.lower() == ".kmz":
            archive = stack.enter_context(_open_archive(path))
            member = _find_document(path, archive)
            size, file = member.file_size, stack.enter_context(archive.open(member))
        else:
            size, file = path.stat().st_size, stack.enter_context(path.open("rb"))
        check_size(path, size, MAX_KML_BYTES)
        try:
            yield BytesIO(file.read().lstrip())  # XML forbids the blank line that scripts put before the declaration.
        except (ParseError, DefusedXmlException, LookupError, RecursionError) as error:
            raise FileError(path, f"it cannot be read as KML ({error})") from None


def _read_attributes(feature: Element) -> Iterator[dict[str, str]]:
    """Yield the attributes of a placemark or photo overlay, once for each image that it shows."""
    attributes = {"Name": feature.findtext("name"), "timestamp": feature.findtext("TimeStamp/when")}
    attributes["heading"] = feature.findtext("Camera/heading")
    left, right = (parse_number(feature.findtext(f"ViewVolume/{side}Fov") or "") for side in ("left", "right"))
    if left is not None and right is not None and math.isclose(left, -right):
        attributes["fov"] = str(right - left)
    if feature.findtext("shape") == "sphere":
        attributes["panorama"] = "true"
    attributes |= {data.get("name", ""): data.findtext("value") for data in feature.iter("Data")}
    attributes |= {data.get("name", ""): data.text for data in feature.iter("SimpleData")}
    description = feature.find("description")
    links = [feature.findtext("Icon/href") or ""]
    if description is not None:
        links += [html.unescape("".join(groups)) for groups in _IMAGE_SOURCE.findall(description.text or "")]
        links += [image.get("src", "") for image in description.iter("img")]
    paths = [link.strip() if link.strip().startswith("file:") else unquote(link.strip()) for link in links]
    images = list(dict.fromkeys(filter(has_image_suffix, paths))) or filter(
        has_image_suffix, [attributes["Name"] or ""]
    )
    values = {name: value.strip() for name, value in attributes.items() if name and value and value.strip()}
    yield from [{"img": image} | values for image in images] or [values]


def _make_placemark(feature: Element, attributes: dict[str, str]) -> bytes:
    placemark = Element("Placemark")
    extended_data = SubElement(placemark, "ExtendedData")
    for name, value in attributes.items():
        SubElement(SubElement(extended_data, "Data", name=FIELD_PREFIX + name), "value").text = value
    points = [point.findtext("coordinates") for point in feature.iter("Point")]
    camera = feature.find("Camera")
    # A placemark's camera is a viewpoint onto its point. A photo overlay's camera is where the photo was taken.
    if camera is not None and camera.findtext("latitude") and (feature.tag == "PhotoOverlay" or not points):
        points = [f"{camera.findtext('longitude', '').strip()},{camera.findtext('latitude', '').strip()}"]
    geometry = SubElement(placemark, "MultiGeometry") if len(points) > 1 else placemark
    for coordinates in filter(None, points):
        SubElement(SubElement(geometry, "Point"), "coordinates").text = coordinates
    return tostring(placemark)
