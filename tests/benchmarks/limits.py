"""Input at and past the stated limits, each read in a process whose memory is capped.

python -m tests.benchmarks.limits [CAP_GB [CASE...]]
"""

import json
import multiprocessing
import resource
import struct
import sys
import time
import zipfile
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from core.common.errors import SightlineError
from core.common.files import MAX_BYTES
from core.imaging.views import read_views
from core.sources.dispatch import read_source
from core.sources.manifest import read_manifest
from core.sources.source import SourceConfig
from core.sources.table import MAX_GEOJSON_BYTES
from core.sources.table_data import MAX_ROWS


def create_noise_image(size):
    return Image.effect_noise((size[0] // 64, size[1] // 64), 60).convert("RGB").resize(size, Image.Resampling.NEAREST)


def write_png_bomb(path):
    """Write a valid 2.5-gigapixel PNG file of 2 MB."""

    def encode_chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    compressor, side = zlib.compressobj(1), 50_000
    rows = b"".join(compressor.compress(bytes(side // 8 + 1)) for _ in range(side)) + compressor.flush()
    header = encode_chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + encode_chunk(b"IDAT", rows) + encode_chunk(b"IEND", b""))


def write_zip_bomb(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(MAX_BYTES + 1))


def make_sparse_writer(size):
    def write_file(path):
        with path.open("wb") as file:
            file.truncate(size)

    return write_file


def make_csv_writer(count):
    lines = (f"drive/{n}.jpg,{51 + n / 1e7},5.4\n" for n in range(count))
    return lambda path: path.write_text("file,lat,lon\n" + "".join(lines))


def make_geojson_writer(count):
    feature = {"type": "Feature", "geometry": {"type": "Point", "coordinates": [5.412345, 51.412345]}}
    serialized_features = (
        json.dumps(feature | {"properties": {"file": f"drive/{n}.jpg", "heading": 12.5}}) for n in range(count)
    )
    return lambda path: path.write_text(
        f'{{"type": "FeatureCollection", "features": [{",".join(serialized_features)}]}}'
    )


def count_views(path):
    return f"{len(read_views(path, 294, is_panorama='360' in path.name or None))} views"


def count_records(path):
    return f"{sum(map(bool, read_manifest(SourceConfig.from_location(path)))):,} records"


def count_entries(path):
    return f"{sum(1 for _ in read_source(path)):,} entries"


CASES = {
    "200-megapixel.jpg": (lambda path: create_noise_image((16320, 12240)).save(path), count_views),
    "200-megapixel.png": (lambda path: create_noise_image((16320, 12240)).save(path, compress_level=1), count_views),
    "16K-360.jpg": (lambda path: create_noise_image((16384, 8192)).save(path), count_views),
    "2.5-gigapixel.png": (write_png_bomb, count_views),
    "million-rows.csv": (make_csv_writer(10**6), count_records),
    "million-features.geojson": (make_geojson_writer(10**6), count_records),
    "too-many-rows.csv": (make_csv_writer(MAX_ROWS + 1), count_entries),
    "too-large.csv": (make_sparse_writer(MAX_BYTES + 1), count_entries),
    "one-line.csv": (make_sparse_writer(MAX_BYTES - 1), count_entries),
    "too-large.geojson": (make_sparse_writer(MAX_GEOJSON_BYTES + 1), count_entries),
    "empty-lists.geojson": (
        lambda path: path.write_text("[" + "[]," * (MAX_GEOJSON_BYTES // 3 - 2) + "0]"),
        count_entries,
    ),
    "zip-bomb.xlsx": (write_zip_bomb, count_entries),
}


def read_with_memory_limit(read_file, path, cap_gb):
    resource.setrlimit(resource.RLIMIT_DATA, (int(cap_gb * 2**30),) * 2)
    start = time.process_time()
    try:
        outcome = read_file(path)
    except SightlineError as error:
        outcome = f"refused: {str(error).removeprefix(f'{path}: ')}"
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    print(f"{path.name:26} {time.process_time() - start:5.1f} s {peak:5.0f} MB  {outcome}", flush=True)


def run_in_subprocess(function, *arguments):
    process = multiprocessing.get_context("fork").Process(target=function, args=arguments)
    process.start()
    process.join()
    return process.exitcode


if __name__ == "__main__":
    failures = 0
    for name in sys.argv[2:] or CASES:
        write_file, read_file = CASES[name]
        with TemporaryDirectory() as temp_directory:
            run_in_subprocess(write_file, Path(temp_directory, name))
            failures += bool(
                run_in_subprocess(
                    read_with_memory_limit,
                    read_file,
                    Path(temp_directory, name),
                    float(sys.argv[1]) if sys.argv[1:] else 2,
                )
            )
    sys.exit(failures)
