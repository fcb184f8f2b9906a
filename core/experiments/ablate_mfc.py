"""Tables 1 to 4 and Figure 2 of the multi-scale feature representation (MFC) paper.

As in the paper, there is no geometric verification, and the descriptors of Tables 1 and 3 are not whitened.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from core.common.errors import FileError
from core.common.progress import Progress, Task
from core.evaluation.dataset_loading import read_records
from core.evaluation.datasets import DatasetImage, Scores
from core.experiments.checkpoint import CheckpointEntry, CheckpointStore
from core.experiments.checkpoint_index import CheckpointIndex
from core.experiments.compare import build_score_table
from core.experiments.experiment import Experiment, compute_digest, compute_records_digest
from core.experiments.report import Cell, Chart, Report, Table
from core.features.aggregation.pca import fit_whitening, project_and_normalize
from core.features.feature_map import FeaturePyramid
from core.imaging.decode import open_image
from core.methods.vgg_base import VggMethod
from core.search.flat_index import FlatIndex
from core.sources.record import ImageRecord
from core.sources.source import SourceConfig

# The rows of Table 3: pyramid, overlap, weighting.
TABLE_3 = {
    "a1": ("2", "none", False),
    "a2": ("2", "none", True),
    "b1": ("3", "none", False),
    "b2": ("3", "none", True),
    "b3": ("3", "s2", False),
    "c1": ("4-v1", "s3", False),
    "c2": ("4-v1", "s3", True),
    "c3": ("4-v1", "s2+s3", False),
    "c4": ("4-v2", "s2+s3", False),
    "c5": ("4-v2", "s2+s3", True),
    "c6": ("4-v3", "none", False),
    "c7": ("4-v3", "s3", False),
    "c8": ("4-v3", "s2+s3", False),
}
FINAL_VARIANT = "c8"
EXTRA_VARIANTS: dict[str, dict[str, Any]] = {
    "levels concatenated": {"combination": "concatenate-levels"},
    "regions concatenated": {"combination": "concatenate-regions"},
    "before ReLU": {"relu": False},
}
BASELINES = ("mac", "spoc", "neural-codes", "rmac")
DIMENSIONS = (16, 32, 64, 128, 256, 512)


def ablate_mfc(
    experiment: Experiment,
    settings: Mapping[str, Any],
    fixed_sizes: Sequence[int],
    whitening_source: SourceConfig | None,
) -> Task[Report]:
    """Return the ablation's tables and chart.

    `fixed_sizes` are the sides, in pixels, of the fixed resizings. `whitening_source` is an optional second image set
    to fit the whitening on.
    """
    resizings: dict[str, dict[str, Any]] = {
        f"{kind} {size}": {"resizing": kind, "fixed_size": size}
        for kind in ("two-fixed", "one-fixed")
        for size in fixed_sizes
    }
    resizings["free"] = {}
    variants = {label: {"pyramid": "1"} | overrides for label, overrides in resizings.items()}
    variants |= {
        row: dict(zip(("pyramid", "overlap", "weighting"), values, strict=True)) for row, values in TABLE_3.items()
    }
    methods: dict[str, Any] = {}
    for label, overrides in (variants | EXTRA_VARIANTS).items():
        methods[label] = yield from experiment.load_unfitted_method("mfc", {**settings, **overrides})
    for name in BASELINES:
        shared_keys = ("backbone",) if name == "neural-codes" else ("backbone", "max_side")
        methods[name] = yield from experiment.load_fitted_method(
            name, {key: settings[key] for key in shared_keys if key in settings}
        )

    identity = compute_digest((label, method.settings) for label, method in methods.items())
    references, queries = (experiment.open_checkpoint("mfc", part, identity) for part in ("references", "queries"))
    yield from _store_descriptors(
        experiment, methods, references, [DatasetImage(record) for record in experiment.references], "references"
    )
    yield from _store_descriptors(experiment, methods, queries, experiment.dataset.queries, "queries")
    scores = {}
    for label in methods:
        scores[label] = yield from _score_variant(experiment, references, queries, label)

    training_sets = {"same set": _load_descriptors(references, FINAL_VARIANT)}
    if whitening_source:
        records = yield from read_records([whitening_source], experiment.skipped, positions=False)
        checkpoint = experiment.open_checkpoint(
            "mfc", "other", methods[FINAL_VARIANT].settings, compute_records_digest(records)
        )
        yield from _store_descriptors(
            experiment,
            {FINAL_VARIANT: methods[FINAL_VARIANT]},
            checkpoint,
            [DatasetImage(record) for record in records],
            "other set",
        )
        training_sets["other set"] = _load_descriptors(checkpoint, FINAL_VARIANT)
    whitened: dict[str, dict[int, list[Scores]]] = {}
    for source, descriptors in training_sets.items():
        for kind in ("exact", "shrunk"):
            pca, curve = fit_whitening(descriptors, max(DIMENSIONS), shrink=kind == "shrunk"), {}
            for size in DIMENSIONS:
                if kind == "shrunk" or size < len(descriptors):  # n images define at most n - 1 axes.
                    curve[size] = yield from _score_variant(
                        experiment, references, queries, FINAL_VARIANT, pca[:, :size]
                    )
            whitened[f"{source}, {kind}"] = curve
    return _build_report(
        experiment, scores, whitened, list(resizings), (yield from _build_sizes_table(experiment.references))
    )


def _store_descriptors(
    experiment: Experiment,
    methods: Mapping[str, VggMethod[Any]],
    checkpoint: CheckpointStore,
    images: Sequence[DatasetImage],
    split_name: str,
) -> Task[None]:
    """Store each view's global descriptor under every label of `methods`, with one backbone pass per input size."""
    min_side = max(method.min_side for method in methods.values())

    def compute_descriptors(image: DatasetImage) -> CheckpointEntry:
        entry: dict[str, list[bytes]] = {label: [] for label in methods}
        for view in image.load_views(min_side):
            extracted: dict[tuple[int, int], FeaturePyramid] = {}
            for label, method in methods.items():
                if (size := method.get_input_size(view.image.size)) not in extracted:
                    (extracted[size],) = method.extract_features([view.image], is_query=False)
                entry[label].append(
                    FlatIndex.pack_descriptor(method.compute_global_descriptor(extracted[size][0]).cpu().numpy())
                )
        return entry

    return checkpoint.compute_missing(
        images, compute_descriptors, f"mfc: describing the {split_name}", experiment.skipped
    )


def _load_descriptors(checkpoint: CheckpointStore, label: str) -> torch.Tensor:
    return torch.from_numpy(np.stack([np.frombuffer(value, "<f2") for value in checkpoint.iterate_values(label)]))


def _score_variant(
    experiment: Experiment,
    references: CheckpointStore,
    queries: CheckpointStore,
    label: str,
    pca: torch.Tensor | None = None,
) -> Task[list[Scores]]:
    """Return the scores of each query view for the variant `label`, whitened by `pca` if it is given."""

    def whiten_descriptor(value: bytes) -> np.ndarray:
        vector = np.frombuffer(value, "<f2")
        return vector if pca is None else project_and_normalize(torch.tensor(vector), pca).numpy()

    checkpoint_index, dataset = CheckpointIndex(experiment.references, references, label), experiment.dataset
    index = checkpoint_index.build_index(
        FlatIndex.pack_descriptor(whiten_descriptor(value)) for value in references.iterate_values(label)
    )
    scores: list[Scores] = []
    keys = queries.list_keys(label)
    for (query_index, _), value in zip(keys, queries.iterate_values(label), strict=True):
        if len(scores) % 20 == 0:
            yield Progress(f"mfc: scoring {label if pca is None else 'the whitening'}", len(scores), len(keys))
        ranked = checkpoint_index.get_records(
            checkpoint_index.search_rows(index, whiten_descriptor(value), dataset.depth)
        )
        scores.append(dataset.score_ranking(dataset.queries[query_index], ranked))
    return scores


def _build_sizes_table(references: Sequence[ImageRecord]) -> Task[Table]:
    sides = []
    for done, record in enumerate(references):
        yield Progress("mfc: reading the image sizes", done, len(references))
        with suppress(FileError), open_image(record.image_path) as image:
            sides.append(min(image.size))
    percentages: list[Cell] = [
        100 * int(count) / max(len(sides), 1) for count in np.histogram(sides, [0, 501, 801, np.inf])[0]
    ]
    return Table("Table 2: shorter sides of the references (%)", ["s ≤ 500", "500 < s ≤ 800", "s > 800"], [percentages])


def _build_report(
    experiment: Experiment,
    scores: Mapping[str, list[Scores]],
    whitened: Mapping[str, Mapping[int, list[Scores]]],
    resizings: Sequence[str],
    sizes_table: Table,
) -> Report:
    dataset, metric = experiment.dataset, experiment.dataset.metrics[0]
    pyramid_scores = {
        (row, *map(str, values[:2]), "yes" if values[2] else "no"): scores[row] for row, values in TABLE_3.items()
    }
    extra_scores = {("summed, after ReLU",): scores[FINAL_VARIANT]} | {
        (label,): scores[label] for label in EXTRA_VARIANTS
    }
    method_scores = {(name, "256" if name == "spoc" else "512", "same set, shrunk"): scores[name] for name in BASELINES}
    method_scores |= {
        ("mfc", str(size), label): curve[size]
        for label, curve in whitened.items()
        for size in (256, 512)
        if size in curve
    }
    curves = {
        label: {size: dataset.summarize_metric(query_scores, metric) for size, query_scores in curve.items()}
        for label, curve in whitened.items()
        if curve
    }
    return [
        build_score_table("Table 1: resizing", dataset, ["Resizing"], {(label,): scores[label] for label in resizings}),
        sizes_table,
        build_score_table("Table 3: pyramids", dataset, ["Row", "Pyramid", "Overlap", "Weighting"], pyramid_scores),
        build_score_table("Combining regions, and ReLU", dataset, ["Variant"], extra_scores),
        build_score_table("Table 4: methods", dataset, ["Method", "Dimensions", "PCA"], method_scores),
        Chart("Figure 2: PCA-whitening", "Dimensions", metric, curves, log_x=True),
    ]
