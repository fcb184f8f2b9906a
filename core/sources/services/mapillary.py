"""A client of Mapillary's API v4. The token is sent in a header, and only to the API host."""

import math
import os
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from core.common.errors import SightlineError
from core.common.parsing import parse_date, parse_heading
from core.geo.bbox import BoundingBox
from core.imaging.lens import compute_fov
from core.sources.record import ImageRecord, format_attribution
from core.sources.services.base import ImageryService, RemoteImage, make_file_name, parse_items
from core.sources.services.http import HttpClient, PermanentHttpError

TOKEN_VARIABLE = "MAPILLARY_TOKEN"
_KEYRING_ENTRY = ("Sightline", "mapillary")
_URL_FIELDS = "is_pano,thumb_1024_url,thumb_2048_url"
_CAMERA_FIELDS = "camera_type,camera_parameters,width,height"
_POSE_FIELDS = "computed_geometry,geometry,computed_compass_angle,compass_angle"
_FIELDS = f"id,{_POSE_FIELDS},captured_at,creator,{_CAMERA_FIELDS},{_URL_FIELDS}"


class Mapillary(ImageryService):
    title = "Mapillary"
    default_url = "https://graph.mapillary.com"
    max_bbox_degrees = 0.009
    limit = 2000

    def __init__(self, client: HttpClient) -> None:
        super().__init__(client)
        if not (token := find_token()):
            raise SightlineError(
                f"Mapillary needs a client token from mapillary.com/dashboard/developers. Set {TOKEN_VARIABLE}, "
                "or enter it in the wizard, which keeps it in the system keyring."
            )
        if not (token.isascii() and token.isprintable()):
            raise SightlineError("The Mapillary token holds characters that no token has. Copy it again.")
        self._headers = {"Authorization": f"OAuth {token}"}

    def search_images(self, bbox: BoundingBox) -> tuple[list[RemoteImage], bool]:
        query = {"bbox": str(bbox), "fields": _FIELDS, "limit": self.limit}
        try:
            items = self.client.get_json(f"{self.url}/images", query, self._headers).get("data")
        except PermanentHttpError as error:
            raise (
                PermanentHttpError(f"{error}. Check the token") if error.status in (400, 401, 403) else error
            ) from None
        if not isinstance(items, list):
            raise PermanentHttpError("its response lists no images")
        return parse_items(items, _parse_item), len(items) >= self.limit

    def download_image(self, remote_image: RemoteImage) -> bytes:
        try:
            return super().download_image(remote_image)
        except PermanentHttpError as error:
            if error.status not in (403, 404, 410):
                raise
        # Image URLs expire, and downloading a large area takes hours.
        item = self.client.get_json(
            f"{self.url}/{quote(remote_image.key, safe='')}", {"fields": _URL_FIELDS}, self._headers
        )
        return self.client.get_bytes(self.validate_url(_get_image_url(item)))


def find_token() -> str | None:
    import keyring

    if token := os.environ.get(TOKEN_VARIABLE, "").strip():
        return token
    with suppress(keyring.errors.KeyringError):
        return keyring.get_password(*_KEYRING_ENTRY)
    return None


def save_token(token: str) -> bool:
    """Whether a keyring took it. Without one it lasts until the program ends, and is written nowhere."""
    import keyring

    os.environ[TOKEN_VARIABLE] = token.strip()
    with suppress(keyring.errors.KeyringError):
        keyring.set_password(*_KEYRING_ENTRY, token.strip())
        return True
    return False


def _get_image_url(item: Any) -> str:
    sizes = (2048, 1024) if item.get("is_pano") else (1024, 2048)
    return str(next(filter(None, (item.get(f"thumb_{size}_url") for size in sizes)), ""))


def _parse_item(item: Any) -> RemoteImage:
    key = str(item["id"])
    lon, lat = map(float, (item.get("computed_geometry") or item["geometry"])["coordinates"][:2])
    heading = item.get("computed_compass_angle")
    record = ImageRecord(
        Path(make_file_name(key)),
        lat,
        lon,
        heading=parse_heading(str(item.get("compass_angle") if heading is None else heading)),
        date=parse_date(item.get("captured_at")),
        attribution=format_attribution((item.get("creator") or {}).get("username"), "Mapillary", "CC BY-SA 4.0"),
        panorama=bool(item.get("is_pano")),
        has_external_position=True,
        fov=_compute_item_fov(item),
    )
    return RemoteImage(key, _get_image_url(item), record)


def _compute_item_fov(item: Any) -> float | None:
    """Return the horizontal field of view in degrees. The first camera parameter is focal length over longer side."""
    with suppress(KeyError, IndexError, TypeError, ValueError, ArithmeticError):
        focal_length, width, height = map(float, (item["camera_parameters"][0], item["width"], item["height"]))
        if item["camera_type"] == "fisheye":  # Equidistant: the angle is proportional to the radius.
            return math.degrees(width / max(width, height) / focal_length)
        return compute_fov(focal_length, width / max(width, height))
    return None
