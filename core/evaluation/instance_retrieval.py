"""Evaluation of a database on instance retrieval benchmarks, by mAP or UKB score."""

from core.common.progress import Progress, Task
from core.evaluation.datasets import Dataset, Scores
from core.evaluation.rankings import STAGES, Ranker
from core.localization.localizer import Localizer


def evaluate_instances(localizer: Localizer, dataset: Dataset) -> Task[dict[str, list[Scores]]]:
    """Return each stage's scores per query. An unreadable query raises, since these protocols fix the query set."""
    ranker = Ranker(localizer, dataset.depth)
    scores: dict[str, list[Scores]] = {stage: [] for stage in STAGES}
    for done, query in enumerate(dataset.queries):
        yield Progress("Searching for the queries", done, len(dataset.queries))
        for stage, ranking in ranker.rank_references(query).get_by_stage().items():
            scores[stage].append(dataset.score_ranking(query, ranking))
    return scores
