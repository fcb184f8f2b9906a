"""The rankings of a database's references for a query, before and after geometric verification."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from core.common.progress import run_task
from core.database.reader import ReferenceView
from core.evaluation.datasets import DatasetImage
from core.localization.localizer import Localizer
from core.localization.query_features import QueryFeatures
from core.localization.query_options import QueryOptions
from core.localization.result import LocalizationResult

STAGES = {"signature": "Signature alone", "verified": "With verification"}

REFERENCE_PAGE_SIZE = 5000  # References per SELECT, within SQLite's parameter limit.


class Rankings(NamedTuple):
    result: LocalizationResult
    retrieved: list[ReferenceView]
    verified: list[ReferenceView]

    def get_by_stage(self) -> dict[str, list[ReferenceView]]:
        """Return the rankings under the stage names of `evaluate --json` and of checkpoints."""
        return {"signature": self.retrieved, "verified": self.verified}


class Ranker:
    """Produces rankings of `depth` images, or of the whole database, which mAP needs, if `depth` is None."""

    def __init__(self, localizer: Localizer, depth: int | None) -> None:
        self._localizer = localizer
        view_ids = localizer.view_table.view_ids
        pages = (
            localizer.reader.read_references(view_ids[start : start + REFERENCE_PAGE_SIZE])
            for start in range(0, len(view_ids), REFERENCE_PAGE_SIZE)
        )
        self._references = [reference for page in pages for reference in page]
        self._depth = depth or len(view_ids)
        self._views_per_image = int(np.unique(localizer.view_table.image_ids, return_counts=True)[1].max())

    def rank_references(self, query: DatasetImage) -> Rankings:
        localizer = self._localizer
        views = query.load_views(localizer.method.min_side)
        features = QueryFeatures(localizer.method, query.record.image_path, views)
        top_k = localizer.method.verification_config.shortlist_size * len(views)
        options = QueryOptions(retrieval_depth=self._depth * self._views_per_image)
        result = run_task(localizer.localize_query(features, top_k, options))
        retrieved = _keep_first_per_image([self._references[row] for row in result.retrieved_rows])
        verified = _keep_first_per_image([candidate.reference for candidate in result.candidates] + retrieved)
        return Rankings(result, retrieved, verified)


def _keep_first_per_image(references: Sequence[ReferenceView]) -> list[ReferenceView]:
    firsts: dict[int, ReferenceView] = {}
    for reference in references:
        firsts.setdefault(reference.image_id, reference)
    return list(firsts.values())
