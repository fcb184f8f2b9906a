"""The objects that `--json` prints. Scripts depend on these keys: add new ones, and never rename or remove one."""

from typing import TYPE_CHECKING, Any

from core.evaluation.protocols import RECALL_RANKS

if TYPE_CHECKING:
    from core.database.reader import DatabaseStats, SourceStats
    from core.evaluation.datasets import Dataset, Scores
    from core.evaluation.metrics import MetricInterval
    from core.evaluation.recall import Evaluation
    from core.sources.record import SkippedImage


def serialize_stats(stats: DatabaseStats) -> dict[str, Any]:
    return {
        "method": stats.method,
        "images": stats.image_count,
        "views": stats.view_count,
        "skipped": stats.skipped_count,
        "pending": stats.pending_count,
        "complete": stats.is_complete,
        "positions": stats.has_positions,
        "outgrown": stats.needs_refit,
    }


def serialize_source(source: SourceStats) -> dict[str, Any]:
    return {
        "location": source.location,
        "images": source.image_count,
        "skipped": source.skipped_count,
        "complete": source.is_complete,
    }


def serialize_skipped(entry: SkippedImage) -> dict[str, Any]:
    return {"image": str(entry.image_path), "reason": entry.reason, "lat": entry.lat, "lon": entry.lon}


def serialize_evaluation(evaluation: Evaluation, protocol: str, radius_m: float) -> dict[str, Any]:
    verified, unverified = (
        evaluation.compute_recall_curve(radius_m),
        evaluation.compute_recall_curve(radius_m, verified=False),
    )
    return {
        "protocol": protocol,
        "queries": len(evaluation.query_evaluations),
        "skipped": len(evaluation.skipped),
        "radius_m": radius_m,
        "recall": {rank: verified[rank - 1].value for rank in RECALL_RANKS},
        "recall_interval": {rank: [verified[rank - 1].low, verified[rank - 1].high] for rank in RECALL_RANKS},
        "signature_recall": {rank: unverified[rank - 1].value for rank in RECALL_RANKS},
        "median_error_m": evaluation.median_error_m,
        "median_seconds": evaluation.median_seconds,
        "verdicts": {
            verdict.value: {"queries": counts.query_count, "right": counts.correct_count}
            for verdict, counts in evaluation.count_verdicts(radius_m).items()
        },
        "failures": {
            category.value: [str(query.query_path) for query in failures]
            for category, failures in evaluation.group_failures(radius_m).items()
        },
    }


def serialize_instance_scores(scores_by_stage: dict[str, list[Scores]], dataset: Dataset) -> dict[str, Any]:
    stages = {
        stage: {metric: _serialize_interval(dataset.summarize_metric(scores, metric)) for metric in dataset.metrics}
        for stage, scores in scores_by_stage.items()
    }
    return {"protocol": dataset.protocol, "queries": len(dataset.queries)} | stages


def _serialize_interval(interval: MetricInterval) -> dict[str, float]:
    return {"value": interval.value, "low": interval.low, "high": interval.high}
