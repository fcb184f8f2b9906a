"""Speed of the command line and the GUI, in seconds and in R, the backbone baseline of the same run.

xvfb-run -a python -m tests.benchmarks.speed [cli] [window] [peers]
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

from core.features.device import select_device
from tests.benchmarks.backbone_baseline import measure_baseline_seconds
from tests.benchmarks.shared_databases import BENCHMARK_DIRECTORY, ensure_database, read_london_references
from tests.support.real_datasets import DATA_DIRECTORY, ROOT, read_manifest_rows, write_manifest

FITTED_IMAGE_COUNT, TIMED_IMAGE_COUNT = 50, 40  # A database that doubles in size is refitted.
QUERY_PATHS = [row[0] for row in read_manifest_rows(DATA_DIRECTORY / "london" / "queries.csv")[::25]]


def run_python(*arguments):
    """Run Python with `arguments`, and return the seconds from launch to exit and the parsed JSON lines."""
    start = time.perf_counter()
    process = subprocess.run(
        [sys.executable, *map(str, arguments)], cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, check=True
    )
    return time.perf_counter() - start, [json.loads(line) for line in process.stdout.splitlines() if line[:1] == b"{"]


def measure_locate_seconds(path, query_paths):
    return statistics.median(
        result["seconds"] for result in run_python("main.py", "locate", path, *query_paths, "--json")[1]
    )


def generate_phone_images():
    """Yield the paths of Lund's images at 12 megapixels, with sensor noise to match a phone's file size."""
    for file in sorted((DATA_DIRECTORY / "lund").rglob("*.jpg"))[:8]:
        if not (path := BENCHMARK_DIRECTORY / f"phone-{file.name}").exists():
            noise = Image.effect_noise((4032, 3024), 60).convert("RGB")
            Image.blend(Image.open(file).resize(noise.size), noise, 0.06).save(path, quality=92)
        yield path


def measure_cli(print_timing):
    path = BENCHMARK_DIRECTORY / "london.sightline"
    path.unlink(missing_ok=True)
    print_timing(
        "Build London, per image",
        run_python("main.py", "build", path, DATA_DIRECTORY / "london" / "database.csv")[0] / 1000,
    )
    print(f"On disk: {path.stat().st_size / 1e6:.1f} KB a view")
    print_timing("Warm locate", measure_locate_seconds(path, QUERY_PATHS))
    print_timing("Warm locate, 12 megapixels", measure_locate_seconds(path, generate_phone_images()))
    print_timing("Cold locate, launch to exit", run_python("main.py", "locate", path, QUERY_PATHS[0])[0])
    for arguments in (["--help"], ["info", path]):
        print_timing(arguments[0], statistics.median(run_python("main.py", *arguments)[0] for _ in range(3)))


def measure_window(print_timing):
    path, launch_time = ensure_database("london", read_london_references()), time.time()
    source = write_manifest(BENCHMARK_DIRECTORY / "few.csv", read_london_references()[:150])
    query_paths = [*QUERY_PATHS[:15], *list(generate_phone_images())[:5]]
    (timings,) = run_python("-m", "tests.benchmarks.window_probe", path, *query_paths, "--build", source)[1]
    print_timing("Window shown", timings["shown_at"] - launch_time)
    print_timing("Model ready behind it, after a further", timings["ready"])
    print_timing("Drop to verdict", timings["drop"])
    for phase in ("warming", "searching", "building"):
        print_timing(f"Longest stall of the event loop while {phase}", timings[f"stall_{phase}"])


def measure_methods(print_timing):
    """Time the indexing of a second batch of images, which excludes the one-time cost of fitting the model."""
    for method in ("dino", "anyloc", "delf"):
        with tempfile.TemporaryDirectory() as directory:
            path, rows = Path(directory, "peer.db"), read_london_references()
            first = write_manifest(Path(directory, "first.csv"), rows[::20][:FITTED_IMAGE_COUNT])
            second = write_manifest(Path(directory, "second.csv"), rows[10::20][:TIMED_IMAGE_COUNT])
            run_python("main.py", "build", path, first, "--method", method)
            start_up = run_python("main.py", "locate", path, QUERY_PATHS[0], "--json")
            seconds = run_python("main.py", "build", path, second)[0] - (start_up[0] - start_up[1][0]["seconds"])
            print_timing(f"{method}: index an image", seconds / TIMED_IMAGE_COUNT)
            print_timing(
                f"{method}: locate among {FITTED_IMAGE_COUNT + TIMED_IMAGE_COUNT}",
                measure_locate_seconds(path, QUERY_PATHS[:5]),
            )


if __name__ == "__main__":
    baseline_seconds = measure_baseline_seconds()
    print(f"R is {baseline_seconds:.3f} s. The product runs on {select_device()}.")
    for benchmark_name in sys.argv[1:] or ["cli", "window", "peers"]:
        {"cli": measure_cli, "window": measure_window, "peers": measure_methods}[benchmark_name](
            lambda name, seconds: print(f"{name}: {seconds:.3f} s, {seconds / baseline_seconds:.2f} R", flush=True)
        )
