"""A client of the Panoramax STAC API, which needs no account."""

from pathlib import Path
from typing import Any

from core.common.parsing import parse_date, parse_heading
from core.geo.bbox import BoundingBox
from core.imaging.xmp import parse_metadata_number
from core.sources.record import ImageRecord, format_attribution
from core.sources.services.base import ImageryService, RemoteImage, make_file_name, parse_items
from core.sources.services.http import PermanentHttpError


class Panoramax(ImageryService):
    title = "Panoramax"
    default_url = "https://api.panoramax.xyz/api"
    max_bbox_degrees = 0.05
    limit = 2000  # The maximum is 10,000, but each item carries kilobytes of EXIF.
    max_page_count = 1000

    def search_images(self, bbox: BoundingBox) -> tuple[list[RemoteImage], bool]:
        response = self.client.get_json(f"{self.url}/search", {"bbox": str(bbox), "limit": self.limit})
        remote_images: list[RemoteImage] = []
        visited_urls: set[str] = set()
        while True:
            features = response.get("features")
            if not isinstance(features, list):
                raise PermanentHttpError("its response lists no features")
            remote_images += parse_items(features, _parse_feature)
            next_url = _get_next_url(response)
            # A single instance sends no next link; a full response then means truncation.
            if next_url is None or not features:
                return remote_images, len(features) >= self.limit and not visited_urls
            if next_url in visited_urls or len(visited_urls) >= self.max_page_count:
                return remote_images, True
            visited_urls.add(next_url)
            response = self.client.get_json(self.validate_url(next_url))


def _get_next_url(response: dict[str, Any]) -> str | None:
    links = response.get("links")
    links = [link for link in links if isinstance(link, dict)] if isinstance(links, list) else []
    return next((str(link.get("href")) for link in links if link.get("rel") == "next"), None)


def _parse_feature(feature: Any) -> RemoteImage:
    key, properties, assets = str(feature["id"]), feature.get("properties") or {}, feature.get("assets") or {}
    lon, lat = map(float, feature["geometry"]["coordinates"][:2])
    fov = (properties.get("pers:interior_orientation") or {}).get("field_of_view")
    producers = (provider.get("name") for provider in feature.get("providers") or [])
    record = ImageRecord(
        Path(make_file_name(key)),
        lat,
        lon,
        heading=parse_heading(str(properties.get("view:azimuth"))),
        date=parse_date(properties.get("datetime")),
        attribution=format_attribution(
            properties.get("geovisio:producer") or next(producers, None), "Panoramax", properties.get("license")
        ),
        panorama=None if fov is None else fov == 360,
        has_external_position=True,
        fov=parse_metadata_number(fov),
    )
    return RemoteImage(key, str((assets.get("sd") or assets.get("hd") or {}).get("href", "")), record)
