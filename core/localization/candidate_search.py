"""Retrieving a query's candidates from a database, and verifying them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from core.database.reader import DatabaseReader
from core.database.view_store import ViewStore
from core.features.types import ImageFeatures
from core.imaging.transforms import TransformedView
from core.localization.confidence.statistics import compute_match_statistics
from core.localization.query_features import QueryFeatures
from core.localization.reranking import compute_column_bearing, get_ecef_points
from core.localization.result import Candidate, MatchStats
from core.matching.types import Matches
from core.matching.verification import verify_candidates
from core.methods.base import RetrievalMethod


class CandidateSearch:
    def __init__(self, reader: DatabaseReader, view_store: ViewStore, method: RetrievalMethod[Any]) -> None:
        self._reader, self._view_store, self._method = reader, view_store, method

    def retrieve_candidates(
        self, query: QueryFeatures, count: int, rows: np.ndarray, retrieval_depth: int
    ) -> tuple[list[list[Candidate]], np.ndarray]:
        """Search `rows` once per view of `query`, by global descriptor similarity.

        Return the best `count` candidates of each view, and the best `retrieval_depth` rows of each view merged into
        one ranking.
        """
        candidates_by_view = []
        ranked_rows, ranked_similarities = [np.empty(0, np.intp)], [np.empty(0, np.float32)]
        index, view_ids = self._view_store.index, self._view_store.view_table.view_ids
        for view_index, features in enumerate(query.view_features if len(rows) else []):
            best_rows, similarities = index.search(features.global_descriptor, max(count, retrieval_depth), rows)
            references = self._reader.read_references(view_ids[best_rows[:count]])
            view_matches = zip(references, similarities[:count].tolist(), strict=True)
            candidates_by_view.append(
                [Candidate(reference, value, query_view_index=view_index) for reference, value in view_matches]
            )
            ranked_rows.append(best_rows[:retrieval_depth])
            ranked_similarities.append(similarities[:retrieval_depth])
        order = np.argsort(-np.concatenate(ranked_similarities), kind="stable")
        return candidates_by_view, np.concatenate(ranked_rows)[order]

    def verify_candidates(
        self,
        view: TransformedView,
        features: ImageFeatures,
        candidates: Sequence[Candidate],
        background: Sequence[Candidate],
    ) -> list[Candidate]:
        """Return `candidates`, which belong to one `view` of a query, with their matches.

        They are measured against the verified `background`, or against each other if that has none of this view.
        """
        stored = self._view_store.read_local_features([candidate.reference.view_id for candidate in candidates])
        background = [
            candidate for candidate in background if candidate.query_view_index == candidates[0].query_view_index
        ]
        matches = verify_candidates(
            features.local_features,
            stored,
            self._method.verification_config,
            self._method.device_config.device,
            positions=get_ecef_points(candidates),
            background=background[0].matches if background else None,
        )
        statistics = compute_match_statistics(matches)
        return [
            replace(
                candidate,
                matches=view_matches,
                verification_score=float(view_matches.verification_scores.sum()),
                heatmap=local_features.heatmap,
                match_stats=_summarize_matches(
                    candidate, view_matches, view, features.local_features.heatmap.size, values
                ),
            )
            for candidate, view_matches, local_features, values in zip(
                candidates, matches, stored, statistics, strict=True
            )
        ]


def _summarize_matches(
    candidate: Candidate, matches: Matches, view: TransformedView, cell_count: int, statistics: dict[str, float]
) -> MatchStats:
    score_sum = float(matches.verification_scores.sum())
    bearing = compute_column_bearing(candidate.reference, float(view.source_center @ matches.transform[:, 0]))
    return MatchStats(
        inlier_count=int(matches.inliers.sum()),
        inlier_attention=float(matches.attention[matches.inliers].sum()),
        normalized_score=score_sum / cell_count,
        cell_count=cell_count,
        scale_ratio=matches.scale_ratio,
        query_heading=None if bearing is None else (bearing - view.yaw) % 360,
        statistics=statistics,
    )
