"""Fuzzes every reader, and lists each distinct fault with the seed that repeats it.

python -m tests.benchmarks.fuzz [MUTANTS_EACH [TARGET...]]
"""

import faulthandler
import os
import sys
import time
import traceback
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

SLOW_TARGETS = ("dbstruct", "search")  # These run a tenth of the mutants.


def main(directory, mutant_count, targets):
    # Imported here, because the subprocess that reads a dbStruct imports this module again.
    from core.features.device import select_device
    from tests.support.fuzzing import Fuzzer
    from tests.support.synthetic_images import build_fast_database, write_images

    faulthandler.enable()
    os.environ["MAPILLARY_TOKEN"] = "unused"
    build_fast_database(directory / "intact", [write_images(directory / "images", range(4))], select_device("cpu"))
    fuzzer, faults = Fuzzer(directory, directory / "intact"), set()
    for target in targets or Fuzzer.TARGETS:
        accepted_count = 0
        max_seconds = 0.0
        seeds = range(mutant_count // 10 if target in SLOW_TARGETS else mutant_count)
        for seed in seeds:
            start = time.perf_counter()
            try:
                accepted_count += fuzzer.run_target(target, Random(seed))
            except Exception as error:
                frames = traceback.extract_tb(error.__traceback__)
                project_frame = [frame for frame in frames if "site-packages" not in frame.filename][-1]
                if (fault_key := (project_frame.filename, project_frame.lineno, type(error))) not in faults:
                    faults.add(fault_key)
                    location = f"{Path(project_frame.filename).name}:{project_frame.lineno}"
                    print(f"  FAULT {target} seed {seed}: {location} {error!r:.160}")
            max_seconds = max(max_seconds, time.perf_counter() - start)
        print(f"{target}: {len(seeds):,} mutants, {accepted_count:,} read, slowest {max_seconds:.2f} s", flush=True)
    return len(faults)


if __name__ == "__main__":
    with TemporaryDirectory() as temp_directory:
        mutant_count, *selected_targets = sys.argv[1:] or [3000]
        sys.exit(main(Path(temp_directory), int(mutant_count), selected_targets))
