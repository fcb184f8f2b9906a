"""Tables 1 and 2 of the multiscale aggregation paper, and its variants with sum vectors and scale masks.

One pass computes the descriptors of every reference for all variants. The variants share their local features, so each
image pair is verified once, however many shortlists contain it. As in the paper, each view of a panoramic query is a
separate query.
"""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from core.common.progress import Task
from core.evaluation.datasets import DatasetImage, Query
from core.experiments.checkpoint import CheckpointEntry, CheckpointStore
from core.experiments.checkpoint_index import CheckpointIndex
from core.experiments.compare import build_score_table
from core.experiments.experiment import Experiment
from core.experiments.report import Report
from core.features.types import LocalFeatureSet
from core.matching.verification import verify_candidates
from core.methods.delf import AttentiveFeatures, Delf, DelfSettings, aggregate_features, apply_scale_mask
from core.search.flat_index import FlatIndex

DIMENSIONS = (128, 256, 512, 1024)
RANKINGS = ("similarity", "inliers", "attention")
PAPER_SETTINGS = {"dimensions": 1024, "aggregation": "per-scale", "vector": "p-inv", "mask": "identity"}
VARIANTS: dict[str, dict[str, Any]] = {
    **{
        f"{kind} {size}": {"aggregation": kind, "dimensions": size}
        for kind in ("naive", "per-scale")
        for size in DIMENSIONS
    },
    "sum": {"vector": "sum"},
    "tri-diagonal": {"mask": "tri-diagonal"},
    "unrestricted": {"mask": "unrestricted"},
}
BEST_VARIANT = "per-scale 1024"


def ablate_delf(experiment: Experiment, settings: Mapping[str, Any]) -> Task[Report]:
    """Return the ablation's tables. `settings` are the `delf` settings that all variants share."""
    method = yield from experiment.load_fitted_method("delf", settings)
    assert isinstance(method, Delf)
    variants = {
        label: method.settings.model_copy(update=PAPER_SETTINGS | overrides) for label, overrides in VARIANTS.items()
    }
    reference_checkpoint, score_checkpoint = (
        experiment.open_checkpoint("delf", part, method.settings) for part in ("references", "scores")
    )

    def compute_descriptors(image: DatasetImage) -> CheckpointEntry:
        views = _extract_attended_features(method, image)
        return {"local_features": [view.local_features.to_bytes() for view in views]} | {
            label: [FlatIndex.pack_descriptor(aggregate_features(view, variant).cpu().numpy()) for view in views]
            for label, variant in variants.items()
            if variant.mask == "identity"  # A scale mask applies only to the query.
        }

    images = [DatasetImage(record) for record in experiment.references]
    yield from reference_checkpoint.compute_missing(
        images, compute_descriptors, "delf: describing the references", experiment.skipped
    )
    scorer = _VariantScorer(experiment, method, variants, reference_checkpoint)
    yield from score_checkpoint.compute_missing(
        experiment.dataset.queries, scorer.score_query, "delf: locating the queries", experiment.skipped
    )

    def build_table(title: str, headers: list[str], rows: Sequence[tuple[tuple[str, ...], str, str]]) -> Any:
        scores = {
            labels: list(map(json.loads, score_checkpoint.iterate_values(f"{variant} {ranking_name}")))
            for labels, variant, ranking_name in rows
        }
        return build_score_table(title, experiment.dataset, headers, scores)

    aggregation_rows = [
        ((kind, str(size)), f"{kind} {size}", "attention") for kind in ("naive", "per-scale") for size in DIMENSIONS
    ]
    ranking_rows = [
        ((str(size), ranking_name), f"per-scale {size}", ranking_name)
        for size in DIMENSIONS
        for ranking_name in RANKINGS
    ]
    mask_rows = [
        (("per-scale p-inv, identity mask", ranking_name), BEST_VARIANT, ranking_name) for ranking_name in RANKINGS[:2]
    ]
    mask_rows += [
        ((label, ranking_name), label, ranking_name)
        for label in ("tri-diagonal", "unrestricted", "sum", "naive 1024")
        for ranking_name in RANKINGS[:2]
    ]
    return [
        build_table(
            "Table 1: aggregation and dimensions, ranked by inlier attention",
            ["Aggregation", "Dimensions"],
            aggregation_rows,
        ),
        build_table("Table 2: re-ranking metrics", ["Dimensions", "Ranked by"], ranking_rows),
        build_table("Scale masks and memory vectors, at 1024 dimensions", ["Variant", "Ranked by"], mask_rows),
    ]


class _VariantScorer:
    def __init__(
        self, experiment: Experiment, method: Delf, variants: Mapping[str, DelfSettings], checkpoint: CheckpointStore
    ) -> None:
        self._dataset, self._method, self._variants, self._checkpoint = experiment.dataset, method, variants, checkpoint
        self._references = CheckpointIndex(experiment.references, checkpoint, "local_features")
        stored = [label for label, variant in variants.items() if variant.mask == "identity"]
        self._indexes = {label: self._references.build_index(checkpoint.iterate_values(label)) for label in stored}

    def score_query(self, query: Query) -> CheckpointEntry:
        """Return the JSON scores of each view of `query`, keyed by variant and ranking name."""
        entry: dict[str, list[bytes]] = defaultdict(list)
        shortlist, depth = self._method.verification_config.shortlist_size, self._dataset.depth
        for view in _extract_attended_features(self._method, query):
            rows_by_variant = {}
            for label, variant in self._variants.items():
                global_descriptor = apply_scale_mask(aggregate_features(view, variant), variant.mask).cpu().numpy()
                index = self._indexes.get(label, self._indexes[BEST_VARIANT])
                rows_by_variant[label] = self._references.search_rows(
                    index, global_descriptor, depth and max(depth, shortlist)
                )
            scores_by_row = self._verify_rows(
                view.local_features, sorted({int(row) for rows in rows_by_variant.values() for row in rows[:shortlist]})
            )
            for label, rows in rows_by_variant.items():
                for ranking_name in RANKINGS:
                    order = np.argsort([-scores_by_row[row][ranking_name] for row in rows[:shortlist]], kind="stable")
                    ranked = self._references.get_records(np.concatenate([rows[order], rows[shortlist:]]))
                    entry[f"{label} {ranking_name}"].append(
                        json.dumps(self._dataset.score_ranking(query, ranked)).encode()
                    )
        return entry

    def _verify_rows(self, query_features: LocalFeatureSet, rows: list[int]) -> dict[int, dict[str, float]]:
        """Return the score under each ranking name for every reference view in `rows`."""
        scores_by_row, method = {}, self._method
        for start in range(0, len(rows), method.device_config.batch_size):
            batch = rows[start : start + method.device_config.batch_size]
            stored = self._checkpoint.get_values("local_features", [self._references.keys[row] for row in batch])
            matches = verify_candidates(
                query_features,
                list(map(LocalFeatureSet.from_bytes, stored)),
                method.verification_config,
                method.device_config.device,
            )
            for row, view_matches in zip(batch, matches, strict=True):
                attention = view_matches.attention[view_matches.inliers]
                scores_by_row[row] = {"similarity": 0.0, "inliers": len(attention), "attention": float(attention.sum())}
        return scores_by_row


def _extract_attended_features(method: Delf, dataset_image: DatasetImage) -> list[AttentiveFeatures]:
    images = [view.image for view in dataset_image.load_views(method.min_side)]
    pyramids = method.extract_features(images, is_query=False)
    return [
        method.select_features(pyramid, image.width / image.height)
        for pyramid, image in zip(pyramids, images, strict=True)
    ]
