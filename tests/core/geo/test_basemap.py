import os
from http.server import BaseHTTPRequestHandler
from io import BytesIO

import pytest
from PIL import Image

from core.common.errors import SightlineError
from core.common.paths import get_cache_directory
from core.geo.basemap import open_basemap
from tests.support.local_server import serve_http


def encode_tile():
    Image.radial_gradient("L").save(buffer := BytesIO(), "PNG")
    return buffer.getvalue()


TILE = encode_tile()


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        response = 200, TILE

        def do_GET(self):
            self.requests.append((self.path, self.headers["User-Agent"]))
            self.send_response(self.response[0])
            self.send_header("Content-Type", "image/png")
            self.end_headers()
            self.wfile.write(self.response[1])

    with serve_http(Handler) as url:
        Handler.requests, Handler.template = [], f"{url}/{{z}}/{{x}}/{{y}}.png?key=secret"
        yield Handler


def list_cached_tiles():
    return sorted(get_cache_directory().glob("tiles/*/*"))


def test_tile_is_downloaded_once_with_user_agent(server):
    assert [open_basemap(server.template).get_tile(3, 4, 5) for _ in range(2)] == [TILE, TILE]
    ((path, agent),) = server.requests
    assert path == "/3/4/5.png?key=secret"
    assert agent.startswith("Sightline")


@pytest.mark.parametrize(
    ("response", "cause"),
    [((200, b"<html>Sign in</html>"), "not an image"), ((200, TILE[:-500]), "not an image"), ((403, TILE), "403")],
    ids=["html", "truncated", "forbidden"],
)
def test_bad_response_is_reported_and_not_cached(server, response, cause):
    server.response = response
    with pytest.raises(SightlineError, match=cause) as error:
        open_basemap(server.template).get_tile(3, 4, 5)
    assert "secret" not in str(error.value) and list_cached_tiles() == []


def test_expired_tile_is_served_when_download_fails(server):
    open_basemap(server.template).get_tile(3, 4, 5)
    os.utime(*list_cached_tiles(), (0, 0))
    server.response = 200, b"<html>Sign in</html>"
    assert open_basemap(server.template).get_tile(3, 4, 5) == TILE and len(server.requests) == 2


def test_invalid_cached_tile_is_replaced(server):
    open_basemap(server.template).get_tile(3, 4, 5)
    list_cached_tiles()[0].write_bytes(b"<html>Sign in</html>")
    assert open_basemap(server.template).get_tile(3, 4, 5) == TILE


def test_oldest_tiles_are_evicted_beyond_size_limit(server, monkeypatch):
    monkeypatch.setattr("core.geo.tile_cache.MAX_CACHE_BYTES", 2 * len(TILE))
    monkeypatch.setattr("core.geo.tile_cache.WRITES_PER_EVICTION", 1)
    basemap = open_basemap(server.template)
    for x in range(4):
        basemap.get_tile(3, x, 5)
        os.utime(list_cached_tiles()[-1], (x, x))
    assert [path.name for path in list_cached_tiles()] == ["3-2-5", "3-3-5"]


def test_invalid_mbtiles_error_names_file(tmp_path):
    (tmp_path / "city.mbtiles").write_text("not tiles")
    with pytest.raises(SightlineError, match=r"city\.mbtiles"):
        open_basemap(str(tmp_path / "city.mbtiles"))
