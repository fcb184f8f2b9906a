"""The interface of a street-level imagery service."""

import hashlib
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar

from core.geo.bbox import BoundingBox
from core.geo.coordinates import get_position_error
from core.sources.record import ImageRecord
from core.sources.services.http import HttpClient, PermanentHttpError


@dataclass(frozen=True)
class RemoteImage:
    """An image that can be downloaded from `url`. `key` is the service's identifier for it."""

    key: str
    url: str
    record: ImageRecord  # Its `image_path` is the file name to save the image under.


class ImageryService(ABC):
    title: ClassVar[str]
    default_url: ClassVar[str]
    max_bbox_degrees: ClassVar[float]  # The longest side of a bounding box in one search request.

    def __init__(self, client: HttpClient) -> None:
        self.client = client
        # Only the environment sets the URL: a database must never determine which server is contacted.
        self.url = os.environ.get(f"SIGHTLINE_{self.title.upper()}_URL", self.default_url).rstrip("/")

    @abstractmethod
    def search_images(self, bbox: BoundingBox) -> tuple[list[RemoteImage], bool]:
        """Return the images in `bbox`, and whether the response was truncated."""

    def download_image(self, remote_image: RemoteImage) -> bytes:
        return self.client.get_bytes(self.validate_url(remote_image.url))

    def validate_url(self, url: str) -> str:
        """Return `url`. Raise PermanentHttpError if its scheme is less secure than that of the service's own URL."""
        if not url.startswith(("https://", f"{self.url.partition(':')[0]}://")):
            raise PermanentHttpError("its link is not https")
        return url


def parse_items(items: Iterable[Any], parse_item: Callable[[Any], RemoteImage]) -> list[RemoteImage]:
    """Return `parse_item` of each of `items`, omitting those without an id or a valid position."""
    remote_images = []
    for item in items:
        with suppress(LookupError, TypeError, ValueError, AttributeError, OverflowError):
            remote_image = parse_item(item)
            if not get_position_error(remote_image.record.lat, remote_image.record.lon):
                remote_images.append(remote_image)
    return remote_images


def make_file_name(key: str) -> str:
    """Return a JPEG file name from `key`, or from its hash if `key` has characters that are unsafe in a file name."""
    is_safe = re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,80}", key)
    return f"{key if is_safe else hashlib.sha256(key.encode()).hexdigest()[:32]}.jpg"
