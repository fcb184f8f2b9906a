from random import Random

import pytest

from tests.support.fuzzing import Fuzzer

SEEDS = {"dbstruct": range(3), "search": [*range(6), 44], "geojson": [*range(30), 177], "video": [*range(30), 435]}


@pytest.mark.parametrize("target", Fuzzer.TARGETS)
def test_mutated_input_gives_valid_result_or_sightline_error(target, tmp_path, shared_small_database, monkeypatch):
    monkeypatch.setenv("MAPILLARY_TOKEN", "unused")
    fuzzer = Fuzzer(tmp_path, shared_small_database)
    assert sum(fuzzer.run_target(target, Random(seed)) for seed in SEEDS.get(target, range(30))) > 0
