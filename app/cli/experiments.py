"""The commands `compare` and `ablate`."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli import benchmark_options as shared
from app.cli import options
from app.cli.terminal import print_note, print_skipped, print_table, run_with_progress
from core.common.errors import FileError, SightlineError
from core.common.parsing import parse_assignments
from core.evaluation.protocols import Protocol

if TYPE_CHECKING:
    from core.experiments.experiment import Experiment
    from core.experiments.report import Report

DEFAULT_METHODS = ["dino", "delf", "netvlad", "rmac", "mac"]
MFC_FIXED_SIZES = [736, 800, 864, 896]  # The best sizes in Table 1 of the MFC paper, in pixels.


class Paper(StrEnum):
    DELF = "delf"
    MFC = "mfc"


@dataclass(frozen=True)
class _DatasetOptions:
    """The arguments of `compare` and `ablate` that define the dataset and its evaluation protocol."""

    references: Path
    queries: Path | None
    radius_m: float
    protocol: Protocol | None
    crs: str | None
    image_directory: Path | None
    query_image_directory: Path | None
    distractors: Path | None


def run_comparison(
    references: shared.References,
    queries: shared.Queries = None,
    methods: Annotated[
        list[str] | None,
        typer.Option(
            "--method", metavar="NAME[:SETTING=VALUE,...]", help=f"Repeatable. [default: {' '.join(DEFAULT_METHODS)}]"
        ),
    ] = None,
    redo: Annotated[bool, typer.Option("--redo", help="Build and search again instead of resuming.")] = False,
    output_directory: shared.OutputDirectory = Path("sightline-results"),
    radius: shared.Radius = 25.0,
    protocol: shared.ProtocolOption = None,
    crs: shared.Crs = None,
    images: shared.Images = None,
    query_images: shared.QueryImages = None,
    distractors: shared.Distractors = None,
    cache_gb: shared.CacheGb = 20,
    device: options.Device = "auto",
    weights: options.Weights = None,
) -> None:
    """Compare methods on a dataset: accuracy, recall curves and cost."""
    dataset = _DatasetOptions(references, queries, radius, protocol, crs, images, query_images, distractors)
    experiment = _open_experiment(dataset, output_directory, cache_gb, device, weights)
    from core.experiments.compare import compare_methods

    _publish_report(
        run_with_progress(compare_methods(experiment, list(dict.fromkeys(methods or DEFAULT_METHODS)), redo=redo)),
        experiment,
        "compare",
    )


def run_ablation(
    paper: Annotated[Paper, typer.Argument(help="Whose tables to produce.")],
    references: shared.References,
    queries: shared.Queries = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="A setting that the tables do not vary.")
    ] = None,
    sizes: Annotated[list[int] | None, typer.Option("--size", help="mfc: a fixed size to try; repeatable.")] = None,
    whiten_on: Annotated[Path | None, typer.Option(metavar="SOURCE", help="mfc: another set for the PCA.")] = None,
    output_directory: shared.OutputDirectory = Path("sightline-results"),
    radius: shared.Radius = 25.0,
    protocol: shared.ProtocolOption = None,
    crs: shared.Crs = None,
    images: shared.Images = None,
    query_images: shared.QueryImages = None,
    distractors: shared.Distractors = None,
    cache_gb: shared.CacheGb = 20,
    device: options.Device = "auto",
    weights: options.Weights = None,
) -> None:
    """Produce a paper's tables on a dataset."""
    if paper == Paper.DELF and (sizes or whiten_on):
        raise SightlineError("--size and --whiten-on apply only to mfc.")
    if whiten_on and not whiten_on.exists():
        raise FileError(whiten_on, "no such file or folder")
    dataset = _DatasetOptions(references, queries, radius, protocol, crs, images, query_images, distractors)
    experiment = _open_experiment(dataset, output_directory, cache_gb, device, weights)
    from core.experiments.ablate_delf import ablate_delf
    from core.experiments.ablate_mfc import ablate_mfc
    from core.sources.source import SourceConfig

    overrides = parse_assignments(settings or [])
    whitening_source = SourceConfig.from_location(whiten_on) if whiten_on else None
    task = (
        ablate_delf(experiment, overrides)
        if paper == Paper.DELF
        else ablate_mfc(experiment, overrides, sizes or MFC_FIXED_SIZES, whitening_source)
    )
    _publish_report(run_with_progress(task), experiment, f"ablate-{paper}")


def _open_experiment(
    dataset: _DatasetOptions, output_directory: Path, cache_gb: float, device: str, weights: Path | None
) -> Experiment:
    """Read `dataset` under a progress bar, and open its checkpoints and feature cache in `output_directory`."""
    from core.evaluation.dataset_loading import EvaluationConfig
    from core.experiments.experiment import open_experiment
    from core.sources.source import SourceConfig

    def configure_source(path: Path, image_directory: Path | None = None) -> SourceConfig:
        source = SourceConfig.from_location(path).with_options(crs=dataset.crs)
        return source.with_options(image_directory=image_directory)

    references = configure_source(dataset.references, dataset.image_directory)
    query_image_directory = dataset.query_image_directory or dataset.image_directory
    queries = configure_source(dataset.queries or dataset.references, query_image_directory)
    config = EvaluationConfig(dataset.radius_m, dataset.protocol)
    if not dataset.queries and references.kind != "dbstruct" and config.detect_protocol(queries.path) != Protocol.UKB:
        raise SightlineError("Name the queries too. Only a dbStruct file and UKB's folder hold their own.")
    sources = [references, configure_source(dataset.distractors)] if dataset.distractors else [references]
    device_config = options.resolve_device_config(device, weights)
    return run_with_progress(open_experiment(sources, queries, config, output_directory, device_config, cache_gb * 1e9))


def _publish_report(report: Report, experiment: Experiment, command: str) -> None:
    """Print the tables of `report`, and write its tables and plots to a directory named `command`."""
    from core.experiments.report import Table, write_report

    print_skipped(sorted(experiment.skipped, key=lambda entry: entry.image_path))
    for table in (part for part in report if isinstance(part, Table)):
        typer.secho(table.title, bold=True)
        print_table(table.headers, table.format_rows())
        typer.echo()
    report_path = write_report(report, experiment.runs_directory.parent / command, experiment.description)
    print_note(f"Tables and plots: {report_path}")


COMMANDS: options.Commands = {"compare": run_comparison, "ablate": run_ablation}
