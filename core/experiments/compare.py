"""Comparison of retrieval methods. Each one builds a database, which is searched as `locate` searches it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from core.common.errors import SightlineError
from core.common.parsing import parse_assignments
from core.common.progress import Task
from core.database.reader import DatabaseReader
from core.evaluation.datasets import Dataset, DatasetImage, PlaceDataset, Query, Scores
from core.evaluation.protocols import CURVE_RANKS
from core.evaluation.rankings import STAGES, Ranker
from core.experiments.cost import MethodCost, measure_cost
from core.experiments.experiment import Experiment, prefix_progress
from core.experiments.report import Cell, Chart, Report, Table
from core.indexing.build import build_database
from core.localization.localizer import load_localizer
from core.localization.result import Verdict
from core.methods.registry import create_method

CONFIDENT_METRIC, CONFIDENT_PRECISION_METRIC = "Confident", "Right when confident"


@dataclass(frozen=True)
class MethodRun:
    database: Path
    queries: list[Query]  # The readable queries.
    scores: dict[str, list[Scores]]  # For each stage, the scores of every query.


def parse_variant(variant: str) -> tuple[str, dict[str, str]]:
    """Return the method name and the settings in `variant`, which is `name` or `name:setting=value,setting=value`."""
    name, _, settings = variant.partition(":")
    return name, parse_assignments(filter(None, settings.split(",")))


def compare_methods(experiment: Experiment, variants: Sequence[str], *, redo: bool = False) -> Task[Report]:
    """Return the accuracy and cost tables of `variants`. `redo` discards their databases and checkpoints first."""
    for variant in variants:  # Validate all variants before the first slow build.
        create_method(*parse_variant(variant), experiment.device_config)
    dataset, runs, costs = experiment.dataset, {}, {}
    for variant in variants:
        runs[variant] = run = yield from run_method(experiment, variant, redo=redo)
        references = [DatasetImage(record) for record in experiment.references]
        costs[variant] = yield from measure_cost(run.database, references, run.queries, experiment.device_config)
    report: Report = []
    for stage, title in STAGES.items():
        scores = {variant: run.scores[stage] for variant, run in runs.items()}
        report.append(build_score_table(title, dataset, ["Method"], {(label,): rows for label, rows in scores.items()}))
        if dataset.protocol.uses_positions:
            report.append(build_recall_chart(f"Recall curves, {title.lower()}", dataset, scores))
    if dataset.protocol.uses_positions:
        report.append(_build_verdict_table(dataset, runs))
    return [*report, _build_cost_table(costs, str(experiment.device_config))]


def run_method(experiment: Experiment, variant: str, *, redo: bool = False) -> Task[MethodRun]:
    """Build the database of `variant` and score every query, resuming from its checkpoint unless `redo` is set."""
    name, settings = parse_variant(variant)
    validated_settings = create_method(name, settings, experiment.device_config).settings
    database = experiment.get_database_path(name, settings)
    checkpoint = experiment.open_checkpoint(name, "trial", validated_settings)
    for path in (database, checkpoint.path) if redo else ():
        path.unlink(missing_ok=True)
    if not (database.exists() and DatabaseReader(database).read_stats().is_complete):
        positions = experiment.dataset.protocol.uses_positions
        yield from prefix_progress(
            build_database(
                database, experiment.sources, experiment.device_config, name, settings, has_positions=positions
            ),
            name,
        )
    localizer = yield from prefix_progress(load_localizer(database, experiment.device_config), name)
    experiment.skipped.update(localizer.reader.read_skipped_images())
    dataset = experiment.dataset
    ranker = Ranker(localizer, dataset.depth)

    def score_query(query: Query) -> dict[str, list[bytes]]:
        rankings = ranker.rank_references(query)
        scores = {stage: dataset.score_ranking(query, ranking) for stage, ranking in rankings.get_by_stage().items()}
        if isinstance(dataset, PlaceDataset):
            scores["verified"][CONFIDENT_METRIC] = is_confident = rankings.result.verdict == Verdict.CONFIDENT
            if is_confident:
                scores["verified"][CONFIDENT_PRECISION_METRIC] = (
                    dataset.measure_position_error(query, rankings.result) <= dataset.radius_m
                )
        return {stage: [json.dumps(query_scores).encode()] for stage, query_scores in scores.items()}

    yield from checkpoint.compute_missing(
        experiment.dataset.queries, score_query, f"{name}: locating the queries", experiment.skipped
    )
    queries = [experiment.dataset.queries[index] for index, _ in checkpoint.list_keys("verified")]
    if not queries:
        raise SightlineError(f"No query could be read, {experiment.dataset.queries[0].record.image_path} for one.")
    return MethodRun(
        database, queries, {stage: list(map(json.loads, checkpoint.iterate_values(stage))) for stage in STAGES}
    )


def build_score_table(
    title: str, dataset: Dataset, headers: list[str], scores: Mapping[Any, Sequence[Scores]]
) -> Table:
    """Return a table with a row for each label tuple in `scores` and a column for each metric of `dataset`."""
    rows = [
        [*labels, *(dataset.summarize_metric(query_scores, metric) for metric in dataset.metrics)]
        for labels, query_scores in scores.items()
    ]
    return Table(title, headers + dataset.metrics, rows, dataset.decimals)


def build_recall_chart(title: str, dataset: Dataset, scores: Mapping[str, Sequence[Scores]]) -> Chart:
    curves = {
        label: {n: dataset.summarize_metric(query_scores, f"R@{n}") for n in CURVE_RANKS}
        for label, query_scores in scores.items()
    }
    return Chart(title, "N", "Recall@N (%)", curves)


def _build_verdict_table(dataset: Dataset, runs: Mapping[str, MethodRun]) -> Table:
    rows: list[list[Cell]] = []
    for variant, run in runs.items():
        confident, precision = (
            dataset.summarize_metric(run.scores["verified"], key)
            for key in (CONFIDENT_METRIC, CONFIDENT_PRECISION_METRIC)
        )
        rows.append([variant, confident, precision if confident.value else None])
    return Table("Verdicts (%)", ["Method", CONFIDENT_METRIC, CONFIDENT_PRECISION_METRIC], rows)


def _build_cost_table(costs: Mapping[str, MethodCost], device: str) -> Table:
    headers = ["Method", "Seconds to index", "Seconds to locate", "Bytes in memory", "Bytes on disk"]
    rows: list[list[Cell]] = [[variant, *cost] for variant, cost in costs.items()]
    return Table(f"Cost per image on {device}", headers, rows, 2)
