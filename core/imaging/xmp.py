"""Parsing an image's XMP properties, which may be XML attributes or elements."""

import math
from typing import Any

from defusedxml import ElementTree
from PIL import Image


def read_xmp(image: Image.Image) -> dict[str, str]:
    """Return the properties of the image's embedded XMP, or none if it is corrupt."""
    packet = image.info.get("xmp")
    if not isinstance(packet, bytes):
        return {}
    try:
        return parse_xmp(packet)
    except SyntaxError, ValueError, LookupError:
        return {}


def parse_xmp(packet: bytes) -> dict[str, str]:
    """Return the properties by name without namespace. A list gives its first item."""
    root = ElementTree.fromstring(packet.strip(b"\0 \t\r\n"))
    properties: dict[str, str] = {}
    for description in root.iterfind(".//{*}Description"):
        elements = [(child.tag, next(filter(str.strip, child.itertext()), "")) for child in description]
        for name, value in [*description.attrib.items(), *elements]:
            properties.setdefault(name.rpartition("}")[2], value.strip())
    return properties


def parse_metadata_number(value: Any) -> float | None:
    """Return an EXIF value or an XMP string, which may be a fraction, as a finite float, or else None."""
    try:
        numerator, _, denominator = value.partition("/") if isinstance(value, str) else (value, "", "")
        result = float(numerator) / float(denominator or 1)
    except TypeError, ValueError, ArithmeticError:
        return None
    return result if math.isfinite(result) else None  # A zero denominator in EXIF reads as NaN.
