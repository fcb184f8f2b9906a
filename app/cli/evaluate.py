"""The command `evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli import benchmark_options as shared
from app.cli import options
from app.cli.json_output import serialize_evaluation, serialize_instance_scores
from app.cli.locate import open_localizer
from app.cli.terminal import print_json, print_note, print_skipped, print_table, run_with_progress
from core.common import formatting
from core.evaluation.protocols import RECALL_RANKS

if TYPE_CHECKING:
    from core.evaluation.datasets import Dataset, Scores
    from core.evaluation.recall import Evaluation


def evaluate_database(
    database: options.Database,
    queries: Annotated[Path, typer.Argument(help="Any source with positions, Oxford's gt folder or UKB's images.")],
    radius: shared.Radius = 25.0,
    protocol: shared.ProtocolOption = None,
    crs: shared.Crs = None,
    images: shared.Images = None,
    as_json: options.Json = False,
    device: options.Device = "auto",
    weights: options.Weights = None,
) -> None:
    """Measure a database on queries whose answers are known, and say why the failures failed."""
    localizer = open_localizer(database, device, weights)
    from core.evaluation import instance_retrieval, recall
    from core.evaluation.dataset_loading import EvaluationConfig, read_dataset
    from core.evaluation.datasets import PlaceDataset
    from core.sources.source import SourceConfig

    references = (Path(row["image"]) for row in localizer.reader.iterate_images())
    dataset = run_with_progress(
        read_dataset(
            SourceConfig.from_location(queries).with_options(crs=crs, image_directory=images),
            references,
            EvaluationConfig(radius, protocol),
        )
    )
    if isinstance(dataset, PlaceDataset):
        _print_recall(run_with_progress(recall.evaluate_recall(localizer, dataset)), dataset, radius, as_json)
    else:
        _print_scores(run_with_progress(instance_retrieval.evaluate_instances(localizer, dataset)), dataset, as_json)


def _print_recall(evaluation: Evaluation, dataset: Dataset, radius_m: float, as_json: bool) -> None:
    print_skipped(evaluation.skipped)
    if evaluation.indexed_query_count:
        indexed_count = evaluation.indexed_query_count
        print_note(f"{indexed_count:,} of the queries are in the database themselves, which flatters these figures.")
    if as_json:
        print_json(serialize_evaluation(evaluation, dataset.protocol, radius_m))
        return
    from core.experiments.report import Table

    verified = evaluation.compute_recall_curve(radius_m)
    unverified = evaluation.compute_recall_curve(radius_m, verified=False)
    recall_table = Table("", [], [[f"Recall@{n}", verified[n - 1], unverified[n - 1]] for n in RECALL_RANKS])
    print_table((f"Within {radius_m:g} m", "Percent (95% interval)", "Signature alone"), recall_table.format_rows())
    rows = [
        (
            "Queries",
            f"{len(evaluation.query_evaluations):,} ({len(evaluation.skipped):,} skipped), {dataset.protocol} protocol",
        ),
        (
            "Median error",
            "–" if evaluation.median_error_m is None else formatting.format_distance(evaluation.median_error_m),
        ),
        ("Median time", f"{evaluation.median_seconds:.2f} s"),
        *(
            (verdict.label, f"{n:,}, of which {correct_count:,} placed within {radius_m:g} m")
            for verdict, (n, correct_count) in evaluation.count_verdicts(radius_m).items()
        ),
        *(
            (f"Failed: {category}", f"{len(failures):,}")
            for category, failures in evaluation.group_failures(radius_m).items()
        ),
    ]
    typer.echo()
    print_table(("", ""), rows)


def _print_scores(scores: dict[str, list[Scores]], dataset: Dataset, as_json: bool) -> None:
    from core.evaluation.rankings import STAGES
    from core.experiments.compare import build_score_table

    if as_json:
        print_json(serialize_instance_scores(scores, dataset))
    else:
        table = build_score_table(
            "", dataset, ["Ranking"], {(STAGES[stage],): stage_scores for stage, stage_scores in scores.items()}
        )
        print_table(table.headers, table.format_rows())


COMMANDS: options.Commands = {"evaluate": evaluate_database}
