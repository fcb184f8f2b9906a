"""Kills builds, refits and removals at random points, and checks that nothing is lost.

python -m tests.benchmarks.crash_recovery [BUILDS [EDITS]]
"""

import multiprocessing
import random
import shutil
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from core.common.progress import run_task
from core.database import maintenance
from core.database.reader import DatabaseReader
from core.features.device import select_device
from core.indexing import index_images
from core.indexing.refit import refit_database
from core.methods.dino import Dino
from tests.support.synthetic_images import (
    build_fast_database,
    dump_database,
    get_pose,
    make_exif,
    render_test_image,
    write_images,
)


def run_and_kill(job, database, seconds, rng):
    """Run `job` in a subprocess, SIGKILL it after a random delay of up to `seconds`, and return the kill point.

    Half of the kills are delayed further, until a transaction is open on `database`.
    """
    process = multiprocessing.get_context("fork").Process(target=job)  # Forked, to save importing torch each time.
    journal, in_transaction = Path(f"{database}-journal"), rng.random() < 0.5
    process.start()
    time.sleep(rng.uniform(0, seconds))
    while in_transaction and process.is_alive() and not journal.exists():
        time.sleep(0.0002)
    process.kill()
    process.join()
    return "too late" if process.exitcode == 0 else "inside a transaction" if journal.exists() else "elsewhere"


def measure_seconds(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def main(directory, build_count=50, edit_count=10):
    torch.set_num_threads(1)
    Dino.sample_size, index_images.COMMIT_VIEW_COUNT = (6, 3)  # A small build then runs every stage of a large one.
    device_config, rng, database = select_device("cpu"), random.Random(0), directory / "killed.sightline"
    sources = [write_images(directory / "a", range(6)), write_images(directory / "b", range(6, 10))]
    for index in range(4):  # Mixed shapes, since images of one shape share a batch.
        render_test_image(index).resize((150, 200)).save(
            directory / "a" / f"{index:02}t.jpg", exif=make_exif(*get_pose(index).position)
        )
    (directory / "a" / "empty.jpg").touch()

    def build_database():
        build_fast_database(database, sources, device_config)

    build_fast_database(directory / "uninterrupted", sources, device_config)
    seconds = measure_seconds(build_database)
    expected_contents = dump_database(directory / "uninterrupted")
    outcomes = Counter()
    while outcomes.total() < build_count:
        database.unlink()
        kill_point = run_and_kill(build_database, database, seconds, rng)
        stats = DatabaseReader(database).read_stats() if database.exists() else None
        assert not (stats and stats.is_complete) or dump_database(database) == expected_contents, (
            "an incomplete database is marked complete"
        )
        build_database()
        assert dump_database(database) == expected_contents, f"resuming gave another database after {stats}"
        if kill_point != "too late":
            outcomes[
                kill_point, "no file" if not stats else "some indexed" if stats.image_count else "none indexed"
            ] += 1
    print(f"{build_count} killed builds resumed to the uninterrupted result: {dict(outcomes)}")

    jobs = {
        "refit": lambda: run_task(refit_database(database, device_config, None, {"words": 9})),
        "removal": lambda: maintenance.remove_source(database, str(sources[0])),
    }
    for name, job in jobs.items():
        shutil.copy(directory / "uninterrupted", database)
        seconds, edited_contents, outcomes = measure_seconds(job), dump_database(database), Counter()
        while outcomes.total() < edit_count:
            shutil.copy(directory / "uninterrupted", database)
            kill_point = run_and_kill(job, database, seconds * (3 if name == "removal" else 1), rng)
            assert DatabaseReader(database).read_stats().is_complete
            assert dump_database(database) in (expected_contents, edited_contents), f"a {name} was partially applied"
            if kill_point != "too late":
                outcomes[kill_point, "old" if dump_database(database) == expected_contents else "new"] += 1
        print(f"{edit_count} kills of a {name} left a consistent state: {dict(outcomes)}")


if __name__ == "__main__":
    with TemporaryDirectory() as temp_directory:
        main(Path(temp_directory), *map(int, sys.argv[1:]))
