"""A mutation fuzzer. Each reader must return a valid result or raise SightlineError; any other exception is a bug."""

import json
import re
import shutil
import sqlite3
import zipfile
from contextlib import closing, suppress
from io import BytesIO
from types import SimpleNamespace

import av
import numpy as np
import openpyxl
from scipy.io import savemat

from core.common.errors import SightlineError
from core.common.progress import run_task
from core.database.build_config import read_build_config
from core.database.reader import DatabaseReader
from core.database.reference_images import read_original_view
from core.database.schema import metadata
from core.database.writer import DatabaseWriter, create_database
from core.features.device import select_device
from core.geo.bbox import BoundingBox
from core.geo.coordinates import get_position_error
from core.imaging.decode import configure_pillow
from core.imaging.thumbnail import decode_thumbnail
from core.imaging.views import read_views
from core.indexing.build_report import read_build_report
from core.localization.localizer import load_localizer
from core.sources.dispatch import read_source
from core.sources.record import ImageRecord
from core.sources.services.mapillary import Mapillary
from core.sources.services.panoramax import Panoramax
from core.sources.services.subsampling import subsample_by_distance
from core.sources.source import SourceConfig
from tests.support.imagery_server import ImageryServer
from tests.support.synthetic_images import make_exif, make_gpano_xmp, render_test_image

TEXTS = ["", "0", "-1", "1e308", "-1e999", "nan", "1e-320", "9" * 400, "1/0", "²", "٣", "\0", '"', ",", ";", "\n", "\r"]
TEXTS += ["\\ud800", "../..", "/", "@", "<a>", "&x;", "0001-01-01T00:00:00+23:00", "31/12/9999", "EPSG:4978", "null"]
TEXTS += ["+proj=nope", "90", "-180", "360", "x" * 5000]
VALUES = [
    None,
    True,
    0,
    -1,
    1e308,
    float("inf"),
    float("nan"),
    10**400,
    "",
    "x",
    "\ud800",
    "\0",
    [],
    {},
    [[]],
    [1],
    {"a": 1},
]
SQL_VALUES = [None, -1, 0, 1e308, float("inf"), 2**62, "", "text", "{}", "[1]", '"x"', "\0", b"", b"\xff" * 9]

CSV = (
    'file;x;y;epsg;heading;date;credit\na.jpg;161000,5;383000;28992;NE;17/05/2024;"A; B"\nb.jpg;5,4;51,4;4326;9;2024;\n'
)
DEGREES_CSV = "Title\nfile,lat,lon,date\na.jpg,51°26′30″N,5.47,2024-05-17T10:00:00Z\nb.jpg,51.44,5.48,1715940000\n"
POINT = '<trkpt lat="48.0" lon="11.00{0}"><time>2024-05-17T10:00:0{0}Z</time></trkpt>'
GPX = f"<?xml version='1.0' encoding='utf-8'?><gpx><trk>{''.join(map(POINT.format, range(4)))}</trk></gpx>"
FEATURE = {"geometry": {"type": "Point", "coordinates": [5.4, 51.4]}, "properties": {"file": "a.jpg", "date": "2024"}}
GEOJSON = {"type": "FeatureCollection", "crs": {"properties": {"name": "EPSG:4326"}}, "features": [FEATURE]}
GPANO_TAGS = {
    "FullPanoWidthPixels": 200,
    "FullPanoHeightPixels": 100,
    "PoseHeadingDegrees": 20.5,
    "PosePitchDegrees": 2,
}
GPANO_TAGS |= {"CroppedAreaImageWidthPixels": 128, "CroppedAreaImageHeightPixels": 64, "CroppedAreaLeftPixels": 9}
GPANO_TAGS |= {"CroppedAreaTopPixels": 12, "PoseRollDegrees": 1, "GPSLatitude": "5,4.2S", "GPSLongitude": "3,2,1E"}


class Fuzzer:
    """For each name in TARGETS, the method `fuzz_NAME` tests one mutated input."""

    TARGETS = (
        "csv",
        "xlsx",
        "geojson",
        "gpx",
        "dbstruct",
        "name",
        "image",
        "xmp",
        "video",
        "response",
        "database",
        "search",
    )

    def __init__(self, directory, database):
        self.directory, self.valid_database = directory, database
        self.image = render_test_image(0).resize((128, 64))
        self.tags = make_exif(48.0, 11.0, 90, "2024:05:17 10:00:01", "+00:00", "Ada").tobytes()
        self.image.save(directory / "a.jpg", exif=self.tags)
        create_database(directory / "queue.sightline")
        self._seeds = {}

    def run_target(self, target, random):
        """Return whether the input for `target`, mutated with `random`, was accepted."""
        self.random = random
        with suppress(SightlineError):
            getattr(self, f"fuzz_{target}")()
            return True
        return False

    def fuzz_csv(self):
        self._write_and_read("list.csv", self._mutate_text(self.random.choice([CSV, DEGREES_CSV])))

    def fuzz_xlsx(self):
        def write_seed(file):
            workbook = openpyxl.Workbook()
            for line in (["file", "lat", "lon", "date"], ["a.jpg", 51.4, 5.4, np.datetime64("2024-05-17").item()]):
                workbook.active.append(line)
            workbook.save(file)

        original, mutant = zipfile.ZipFile(BytesIO(self._get_seed_input("xlsx", write_seed))), BytesIO()
        mutated_name = self.random.choice([*original.namelist(), *["xl/worksheets/sheet1.xml"] * 10])
        with zipfile.ZipFile(mutant, "w") as archive:
            for name in original.namelist():
                archive.writestr(
                    name,
                    self._mutate_text(original.read(name).decode()) if name == mutated_name else original.read(name),
                )
        self._write_and_read("list.xlsx", mutant.getvalue())

    def fuzz_geojson(self):
        self._write_and_read("list.geojson", json.dumps(self._mutate_value(GEOJSON)).encode())

    def fuzz_gpx(self):
        (self.directory / "a.gpx").write_bytes(self._mutate_text(GPX))
        self._check_source(
            SourceConfig.from_location(self.directory / "a.jpg").with_options(
                track=self.directory / "a.gpx", yaw_offset=0
            )
        )

    def fuzz_dbstruct(self):
        fields = {"dbImageFns": np.array(["a.jpg", "b.jpg"], object), "utmDb": [[382e3, 383e3], [3946e3, 3947e3]]}
        self._write_and_read(
            "set.mat",
            self._mutate_bytes(self._get_seed_input("mat", lambda file: savemat(file, {"dbStruct": fields}))),
            crs="32654",
        )

    def fuzz_name(self):
        name = self._mutate_text("@382000.0@3946000.0@54@S@35.6@139.7@p@0@270@@@@20140901@n@").decode(errors="ignore")
        path = shutil.copy(self.directory / "a.jpg", self.directory / (re.sub("[/\0]", "", name)[:60] + "_.jpg"))
        try:
            self._check_source(SourceConfig.from_location(path))
        finally:
            path.unlink()

    def fuzz_image(self):
        configure_pillow()  # Registers the HEIF encoder.
        image_format = self.random.choice(["JPEG", "JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF"])
        self._write_and_read(
            "p.jpg",
            self._mutate_bytes(
                self._get_seed_input(image_format, lambda file: self.image.save(file, image_format, exif=self.tags))
            ),
        )
        read_views(self.directory / "p.jpg", 32)

    def fuzz_xmp(self):
        file = BytesIO()
        self.image.save(file, "JPEG", xmp=self._mutate_text(make_gpano_xmp(**GPANO_TAGS).decode()))
        self._write_and_read("p.jpg", file.getvalue())
        assert all(np.isfinite([view.yaw, view.pitch]).all() for view in read_views(self.directory / "p.jpg", 16))

    def fuzz_video(self):
        def write_seed(file):
            with av.open(file, "w", "mp4") as container:
                container.metadata["creation_time"] = "2024-05-17T10:00:00Z"
                stream = container.add_stream("mpeg4", rate=2, width=32, height=32)
                for frame in (*[av.VideoFrame.from_image(self.image)] * 3, None):
                    container.mux(stream.encode(frame))

        (self.directory / "v.gpx").write_text(GPX)
        for record in self._write_and_read(
            "v.mp4", self._mutate_bytes(self._get_seed_input("mp4", write_seed)), track=self.directory / "v.gpx"
        )[-1:]:
            read_views(record.image_path, 16, frame=record.frame)

    def fuzz_response(self):
        server = SimpleNamespace(url="https://example.invalid", camera_poses={"1": (45.0, -30.0, 9.0)})
        valid_response = {
            "features": [ImageryServer.make_panoramax_feature(server, "1")],
            "data": [ImageryServer.make_mapillary_item(server, "1")],
            "links": [{"rel": "x"}],
        }
        mutant = {key: self._mutate_value(value) for key, value in valid_response.items()}
        service = self.random.choice([Panoramax, Mapillary])(SimpleNamespace(get_json=lambda *_: mutant))
        records = [remote_image.record for remote_image in service.search_images(BoundingBox(-31, 44, -29, 46))[0]]
        list(subsample_by_distance(records, 10))
        self._check_entries(records)

    def fuzz_database(self):
        path = self._mutate_database()
        reader = DatabaseReader(path)
        json.dumps(
            [vars(reader.read_stats()), *reader.iterate_images(), *map(vars, reader.read_source_stats())],
            allow_nan=False,
        )
        read_build_report(path)
        reader.read_model()
        read_build_config(reader)
        DatabaseWriter(path).read_sources()
        read_original_view(reader.read_references([1, 2])[0], 16)
        decode_thumbnail(reader.read_thumbnails([1])[0])

    def fuzz_search(self):
        localizer = run_task(load_localizer(self._mutate_database(), select_device()))
        run_task(localizer.localize_image(self.directory / "a.jpg"))

    def _mutate_database(self):
        path = shutil.copy(self.valid_database, self.directory / "mutant")
        if self.random.random() < 0.3:
            data, start = path.read_bytes(), 8192 * self.random.randrange(16) + self.random.choice([0, 7168])
            path.write_bytes(data[:start] + self._mutate_bytes(data[start : start + 1024]) + data[start + 1024 :])
            return path
        with closing(sqlite3.connect(path)) as connection:
            for table in self.random.choices([*metadata.tables.values(), metadata.tables["images"]], k=2):
                column, rows = self.random.choice(table.columns.keys()), self.random.choice([1, 2, 3, 5, 6, "rowid"])
                value = self.random.choice([*SQL_VALUES, "skipped"])
                with suppress(sqlite3.Error), connection:
                    connection.execute(f"UPDATE {table.name} SET {column} = ? WHERE rowid = {rows}", [value])
        return path

    def _get_seed_input(self, name, write):
        if name not in self._seeds:
            write(file := BytesIO())
            self._seeds[name] = file.getvalue()
        return self._seeds[name]

    def _write_and_read(self, name, content, **options):
        (self.directory / name).write_bytes(content)
        return self._check_source(SourceConfig.from_location(self.directory / name).with_options(**options))

    def _check_source(self, source):
        return self._check_entries(list(read_source(source)))

    def _check_entries(self, entries):
        DatabaseWriter(self.directory / "queue.sightline").enqueue_entries("fuzz", entries)
        records = [entry for entry in entries if isinstance(entry, ImageRecord)]
        assert not any(
            get_position_error(record.lat, record.lon) or not 0 <= (record.heading or 0) < 360 for record in records
        )
        return records

    def _mutate_bytes(self, data):
        data = bytearray(data)
        for _ in range(self.random.randint(1, 4)):
            index = self.random.randrange(min(len(data), self.random.choice([400, len(data)])))
            data[index] = self.random.choice([0, 1, 127, 128, 255, self.random.randrange(256)])
        return bytes(data[: self.random.randrange(len(data))] if self.random.random() < 0.1 else data)

    def _mutate_text(self, text):
        if self.random.random() < 0.2:
            return self._mutate_bytes(text.encode())
        words = re.split(r"([\w.:°′″/-]+)", text)
        numbers = [index for index, word in enumerate(words) if word[:1].isdigit()]
        for _ in range(self.random.randint(1, 3)):
            index = self.random.choice(numbers if numbers and self.random.random() < 0.7 else range(len(words)))
            words[index] = self.random.choice([*TEXTS, *words[1:20:2]])
        return "".join(words).encode()

    def _mutate_value(self, value):
        if not isinstance(value, dict | list) or self.random.random() < 0.1:
            return self.random.choice([*VALUES, *TEXTS, value])
        key = self.random.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value = value.copy()
        value[key] = self._mutate_value(value[key])
        return value
