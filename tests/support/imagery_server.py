"""A loopback HTTP server that emulates the documented Panoramax and Mapillary APIs, including truncation."""

import json
import threading
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.support.synthetic_images import get_pose, render_test_image

TOKEN = "MLY|1234|secret-token"
AREA = "-30.004,44.997,-29.996,45.003"


class ImageryServer(ThreadingHTTPServer):
    def __init__(self, image_count):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.camera_poses = {
            str(index): (*map(float, get_pose(index).position), get_pose(index).heading) for index in range(image_count)
        }
        self.is_paginated = False
        self.failures = {}  # By path, the statuses to send before the normal response. "cut" sends a truncated image.
        self.requests = []  # Paths with their queries, and Authorization headers.

    @property
    def request_counts(self):
        return Counter(urlsplit(path).path for path, _ in self.requests)

    def list_keys_in_bbox(self, bbox):
        west, south, east, north = map(float, bbox.split(","))
        return [
            key for key, (lat, lon, _) in self.camera_poses.items() if south <= lat <= north and west <= lon <= east
        ]

    def make_panoramax_feature(self, key):
        lat, lon, heading = self.camera_poses[key]
        properties = {"view:azimuth": heading, "datetime": "2024-05-17T10:00:00+00:00", "license": "CC-BY-SA-4.0"}
        properties["pers:interior_orientation"] = {"field_of_view": 90}
        return {
            "id": key,
            "geometry": {"type": "Point", "coordinates": [lon, lat]},
            "assets": {"sd": {"href": f"{self.url}/pictures/{key}"}},
            "properties": properties | {"geovisio:producer": "<b>mapper</b>"},
        }

    def make_mapillary_item(self, key, url_prefix="pictures"):
        lat, lon, heading = self.camera_poses[key]
        return {
            "id": key,
            "geometry": {"coordinates": [lon + 0.0003, lat]},
            "computed_geometry": {"coordinates": [lon, lat]},
            "compass_angle": 1,
            "computed_compass_angle": heading,
            "captured_at": 1715940000000,
            "creator": {"username": "mapper"},
            "is_pano": False,
            "camera_type": "perspective",
            "camera_parameters": [0.5, 0, 0],
            "width": 4000,
            "height": 3000,
            "thumb_1024_url": f"{self.url}/{url_prefix}/{key}",
        }


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        parameters, key = dict(parse_qsl(url.query)), url.path.rpartition("/")[2]
        server.requests.append((self.path, self.headers.get("Authorization")))
        failure = (server.failures.get(url.path) or [None]).pop(0)
        if isinstance(failure, int):
            self._send_response(b"", failure)
        elif url.path == "/search":
            keys, start, limit = (
                server.list_keys_in_bbox(parameters["bbox"]),
                int(parameters.get("start", 0)),
                int(parameters.get("limit", 10)),
            )
            next_link = {
                "rel": "next",
                "href": f"{server.url}/search?{urlencode(parameters | {'start': start + limit})}",
            }
            links = [next_link] if server.is_paginated and start + limit < len(keys) else []
            self._send_response(
                {"features": [*map(server.make_panoramax_feature, keys[start : start + limit])], "links": links}
            )
        elif url.path.startswith(("/pictures/", "/renewed/")):
            buffer = BytesIO()
            render_test_image(int(key) % 40).save(buffer, "JPEG")
            self._send_response(buffer.getvalue()[: 2000 if failure else None])
        elif self.headers.get("Authorization") != f"OAuth {TOKEN}":
            self._send_response({"error": {"message": "Invalid OAuth access token"}}, 401)
        elif url.path == "/images":
            self._send_response(
                {
                    "data": [
                        *map(
                            server.make_mapillary_item,
                            server.list_keys_in_bbox(parameters["bbox"])[: int(parameters["limit"])],
                        )
                    ]
                }
            )
        else:
            self._send_response(server.make_mapillary_item(key, "renewed"))

    def _send_response(self, body, status=200):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serve_imagery(monkeypatch, image_count):
    """Yield a server that replaces both services, with at most four images per response and minimal retry delays."""
    from core.sources.services import download, http

    with ImageryServer(image_count) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        for name, service in download.SERVICES.items():
            monkeypatch.setenv(f"SIGHTLINE_{name.upper()}_URL", server.url)
            monkeypatch.setattr(service, "limit", 4)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("MAPILLARY_TOKEN", TOKEN)
        monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
        monkeypatch.setattr(http, "INITIAL_BACKOFF_SECONDS", 0.002)
        yield server
        server.shutdown()
