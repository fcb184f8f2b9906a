"""The table of methods in docs/methods.md: `python -m tests.benchmarks.methods DIRECTORY [METHOD...]`.

It measures the named methods afresh, or resumes all of them if none is named, and rewrites their rows in the page.
DIRECTORY keeps features and databases between runs. Use one thread (OMP_NUM_THREADS=1), since times are CPU time.
"""

import re
import sys
import time
from pathlib import Path

import timm
import torch

from core.common.progress import run_task
from core.evaluation.dataset_loading import EvaluationConfig
from core.evaluation.datasets import DatasetImage
from core.experiments.compare import CONFIDENT_PRECISION_METRIC, run_method
from core.experiments.cost import measure_cost
from core.experiments.experiment import open_experiment
from core.features.device import select_device
from core.methods.registry import METHODS
from core.sources.source import SourceConfig
from tests.benchmarks.backbone_baseline import measure_baseline_seconds
from tests.support.real_datasets import (
    DATA_DIRECTORY,
    ROOT,
    list_gardens_point_rows,
    read_manifest_rows,
    split_gardens_point_queries,
    split_london_queries,
    write_manifest,
)

METHODS_PAGE = ROOT / "docs" / "methods.md"


def format_recalls(experiment, run):
    parts = ("signature", "R@1"), ("verified", "R@1"), ("verified", "R@5")
    return [f"{experiment.dataset.summarize_metric(run.scores[stage], metric).value:.1f}" for stage, metric in parts]


def export_resnet_model(path):
    """Return `path`, the model of the onnx row: ImageNet ResNet-18's mean feature at 224 pixels, not fine-tuned."""
    if not path.exists():
        network = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
        torch.onnx.export(network, torch.zeros(1, 3, 224, 224), path, dynamo=False)
    return path


def main(directory, *names):
    directory, device_config = Path(directory), select_device("cpu")
    directory.mkdir(parents=True, exist_ok=True)

    def open_held_out_experiment(name, references, halves):
        sources = [SourceConfig.from_location(write_manifest(directory / f"{name}.csv", references))]
        queries = SourceConfig.from_location(write_manifest(directory / f"{name}-queries.csv", halves["held-out"]))
        return run_task(open_experiment(sources, queries, EvaluationConfig(), directory, device_config, 40e9))

    london = open_held_out_experiment(
        "london", read_manifest_rows(DATA_DIRECTORY / "london" / "database.csv"), split_london_queries()
    )
    gardens = open_held_out_experiment("gardens", list_gardens_point_rows("day_left"), split_gardens_point_queries())
    for name in names or METHODS:
        variant = f"onnx:model={export_resnet_model(directory / 'resnet18.onnx')}" if name == "onnx" else name
        runs = [run_task(run_method(experiment, variant, redo=bool(names))) for experiment in (london, gardens)]
        references = [DatasetImage(record) for record in london.references]
        cost = run_task(measure_cost(runs[0].database, references, runs[0].queries, device_config, time.process_time))
        baseline_seconds = measure_baseline_seconds(time.process_time, passes=3)
        cells = [
            f"`{name}`",
            *format_recalls(london, runs[0]),
            *format_recalls(gardens, runs[1]),
            *(f"{seconds / baseline_seconds:.2f}" for seconds in cost[:2]),
            *(f"{size / 1024:.1f}" for size in cost[2:]),
        ]
        row = f"| {' | '.join(cells)} |"
        confident = [
            [
                scores[CONFIDENT_PRECISION_METRIC]
                for scores in run.scores["verified"]
                if CONFIDENT_PRECISION_METRIC in scores
            ]
            for run in runs
        ]
        print(
            row,
            f"R = {baseline_seconds:.2f} s; right of confident:",
            *(f"{sum(hits)}/{len(hits)}" for hits in confident),
            flush=True,
        )
        METHODS_PAGE.write_text(re.sub(rf"(?m)^\| `{name}` \| [\d–].*$", row, METHODS_PAGE.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
