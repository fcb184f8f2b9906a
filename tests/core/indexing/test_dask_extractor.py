import os
import signal

import pytest

from core.common.errors import SightlineError
from core.common.progress import run_task
from core.indexing import dask_extractor
from core.indexing.build import build_database
from tests.support.synthetic_images import FAST_FLAGS, FAST_SETTINGS, build_fast_database, dump_database, write_images

distributed = pytest.importorskip("distributed")


def start_local_cluster(worker_count):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    return distributed.LocalCluster(n_workers=worker_count, threads_per_worker=1, memory_limit=0, **options)


def test_cluster_build_equals_local_build_after_worker_is_killed(
    tmp_path, device_config, small_sample, monkeypatch, run_sightline
):
    monkeypatch.setattr(dask_extractor, "MAX_CHUNK_IMAGES", 2)
    image_directory = write_images(tmp_path / "photos", range(24))
    (image_directory / "truncated.jpg").write_bytes((image_directory / "00.jpg").read_bytes()[:3000])
    build_fast_database(tmp_path / "local", [image_directory], device_config)
    killed_addresses = []
    with start_local_cluster(2) as dask_cluster, distributed.Client(dask_cluster, set_as_default=False) as client:
        pids = client.run(os.getpid)

        def kill_busy_worker(progress):
            if progress.stage == "Indexing" and not killed_addresses:
                killed_addresses.extend([address for address, tasks in client.processing().items() if tasks][:1])
                for address in killed_addresses:
                    os.kill(pids[address], getattr(signal, "SIGKILL", signal.SIGTERM))

        monkeypatch.setattr("core.methods.dino.Dino.extract_features", None)  # Nothing is extracted in this process.
        with dask_extractor.connect_cluster(dask_cluster.scheduler_address) as extractor:
            task = build_database(
                tmp_path / "distributed", [image_directory], device_config, None, FAST_SETTINGS, extractor=extractor
            )
            run_task(task, kill_busy_worker)
        run_sightline(
            "build", tmp_path / "cli", image_directory, "--scheduler", dask_cluster.scheduler_address, *FAST_FLAGS
        )
    assert killed_addresses
    expected = dump_database(tmp_path / "local")
    assert dump_database(tmp_path / "distributed") == dump_database(tmp_path / "cli") == expected


def test_build_times_out_on_cluster_without_workers(tmp_path, device_config, monkeypatch):
    monkeypatch.setattr(dask_extractor, "NO_WORKER_TIMEOUT_S", 0)
    with (
        start_local_cluster(0) as dask_cluster,
        dask_extractor.connect_cluster(dask_cluster.scheduler_address) as extractor,
    ):
        with pytest.raises(SightlineError, match="has no workers"):
            build_fast_database(
                tmp_path / "db", [write_images(tmp_path / "photos", [0])], device_config, extractor=extractor
            )
        dask_cluster.close()
        with pytest.raises(SightlineError, match="Nothing is lost"):
            build_fast_database(tmp_path / "db", [], device_config, extractor=extractor)
    assert build_fast_database(tmp_path / "db", [], device_config).is_complete
