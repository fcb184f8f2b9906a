"""The query pipeline: from an image to ranked candidates, a position and a verdict."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from core.common.progress import Progress, Task, map_progress
from core.database.reader import DatabaseReader
from core.database.stored_method import load_method
from core.database.view_store import ViewStore
from core.features.device import DeviceConfig
from core.imaging.transforms import read_transformed_views
from core.imaging.views import View
from core.localization.candidate_search import CandidateSearch
from core.localization.confidence.classifier import VerdictClassifier
from core.localization.confidence.model import load_calibration
from core.localization.confidence.verdict import select_orientation
from core.localization.landmarks import find_landmarks
from core.localization.orientation import propose_orientations
from core.localization.position_claims import classify_claim, measure_claim_distance, read_gps_position
from core.localization.query_features import QueryFeatures
from core.localization.query_options import DEFAULT_OPTIONS, QueryOptions
from core.localization.reranking import assign_weights, rank_candidates, scale_scores, select_best_per_image
from core.localization.result import (
    Candidate,
    ClaimSource,
    FinalResult,
    LocalizationResult,
    PartialResult,
    PositionClaim,
    Verdict,
)
from core.matching.types import CLUSTER_RADIUS_M, RankingMode
from core.methods.base import RetrievalMethod

CLAIM_SHORTLIST_SIZE = 20  # The number of views near a claimed position that are verified.


class Localizer:
    def __init__(self, reader: DatabaseReader, method: RetrievalMethod[Any]) -> None:
        self.reader = reader
        self.method = method
        self.view_store = ViewStore(reader, method.index_type)
        self.view_table, self.index = self.view_store.view_table, self.view_store.index
        if method.device_config.device.type != "cpu":
            self.index.use_device(method.device_config.device)
        self.stats = reader.read_stats()
        if self.stats.has_positions:
            method.suppress_transients()
        self.candidate_search = CandidateSearch(reader, self.view_store, method)
        calibration = load_calibration(reader)
        self.classifier = VerdictClassifier(calibration, self.stats)

    def localize_image(
        self, query_path: Path, top_k: int = 10, options: QueryOptions = DEFAULT_OPTIONS
    ) -> Task[FinalResult]:
        """Return the result for the image or video frame at `query_path`, with `top_k` candidates.

        Only the pixels determine the result. A GPS position in the metadata is tested afterwards, as a claim.
        """
        start = time.perf_counter()
        yield Progress("Reading the photo")
        views = read_transformed_views(query_path, self.method.min_side, options.transform, options.frame)
        gps_position = read_gps_position(query_path) if options.frame is None else None
        yield Progress("Extracting features")
        result = yield from self.localize_query(
            QueryFeatures(self.method, query_path, views), top_k, options, gps_position
        )
        if options.ignore_landmarks and result.landmarks:
            masked_options = replace(options.mask_landmarks(result.landmarks), ignore_landmarks=False)
            result = yield from self.localize_image(query_path, top_k, masked_options)
            result = replace(result, reasons=[*result.reasons, "A shared landmark was left out of the search."])
        return replace(result, frame=options.frame, seconds=time.perf_counter() - start)

    def localize_query(
        self,
        query: QueryFeatures,
        top_k: int,
        options: QueryOptions = DEFAULT_OPTIONS,
        gps_position: tuple[float, float] | None = None,
    ) -> Task[FinalResult]:
        """Return the result with `top_k` candidates. Without a filter, a `PartialResult` is reported first."""
        claims = {ClaimSource.USER: options.claimed_position, ClaimSource.GPS: gps_position}
        start_search = partial(self._localize_query, query, top_k, options, claims)
        result = yield from self.view_store.retry_without_damaged_views(start_search)
        return replace(result, reasons=[*result.reasons, *self.view_store.get_damage_warnings()])

    def search_unfiltered(
        self, query: QueryFeatures, top_k: int, rows: np.ndarray, retrieval_depth: int = 0
    ) -> Task[FinalResult]:
        """Return the unfiltered result for one orientation, as if the database held only `rows`."""
        result = FinalResult(
            query.path, orientation=query.orientation, views=query.views, view_features=query.view_features
        )
        count = self.method.verification_config.shortlist_size
        return (yield from self._search_rows(query, result, top_k, rows, count, retrieval_depth))

    def search_orientations(
        self, query: QueryFeatures, top_k: int, rows: np.ndarray, retrieval_depth: int = 0
    ) -> Task[list[tuple[QueryFeatures, FinalResult]]]:
        """Return the query and its result for each other orientation that looks plausible."""
        yield Progress("Trying other orientations")
        attempts = []
        for orientation in propose_orientations(query):
            oriented = query.get_oriented(orientation)
            search = self.search_unfiltered(oriented, top_k, rows, retrieval_depth)
            attempts.append((oriented, (yield from map_progress(search, _drop_partial))))
        return attempts

    def filter_result(
        self, query: QueryFeatures, unfiltered: FinalResult, top_k: int, rows: np.ndarray, count: int | None = None
    ) -> Task[FinalResult]:
        """Return the result restricted to `rows`, assessed against the shortlist of the `unfiltered` result."""
        result = replace(unfiltered, background_candidates=unfiltered.shortlist)
        search = self._search_rows(query, result, top_k, rows, count or self.method.verification_config.shortlist_size)
        return (yield from map_progress(search, _drop_partial))

    def verify_claim(
        self,
        query: QueryFeatures,
        unfiltered: FinalResult,
        position: tuple[float, float],
        source: ClaimSource,
        rows: np.ndarray,
    ) -> Task[PositionClaim]:
        """Return the outcome for a claimed `position` in the database of `rows`, with its best reference."""
        assert unfiltered.unfiltered_cluster
        distances = self.view_table.compute_distances(position, rows)
        nearby_rows = rows[distances <= CLUSTER_RADIUS_M]
        local = yield from self.filter_result(query, unfiltered, 1, nearby_rows, CLAIM_SHORTLIST_SIZE)
        cluster = next(iter(local.clusters), None)
        return PositionClaim(
            *position,
            source=source,
            outcome=classify_claim(position, unfiltered.unfiltered_cluster, cluster),
            distance_m=measure_claim_distance(position, unfiltered.unfiltered_cluster),
            nearest_reference_m=float(np.nanmin(distances)),
            reference_count=len(np.unique(self.view_table.image_ids[nearby_rows])),
            candidate=local.shortlist[0].strip_matches() if cluster else None,
            probability=cluster.probability if cluster else None,
        )

    def rerank_result[ResultT: LocalizationResult](
        self, result: ResultT, ranking: RankingMode | None, unverified: Sequence[Candidate], top_k: int
    ) -> ResultT:
        """Rank the shortlist and classify the result. `unverified` candidates fill the list up to `top_k`."""
        ranked = rank_candidates(result.shortlist, ranking or self.method.verification_config.ranking)
        ranked_image_ids = {candidate.reference.image_id for candidate in ranked}
        remaining = [replace(c, score=0.0) for c in unverified if c.reference.image_id not in ranked_image_ids]
        result = self.classifier.classify_result(replace(result, shortlist=ranked))
        if ranking in (None, RankingMode.DEFAULT) and result.match_probability is not None:
            ranked = scale_scores(ranked, result.match_probability)
        return replace(result, shortlist=ranked, candidates=(ranked + remaining)[:top_k])

    def _localize_query(
        self,
        query: QueryFeatures,
        top_k: int,
        options: QueryOptions,
        claims: dict[ClaimSource, tuple[float, float] | None],
    ) -> Task[FinalResult]:
        rows = self.index.drop_excluded_rows(np.arange(len(self.view_table.view_ids)))
        if not len(rows):
            return FinalResult(query.path, views=query.views, view_features=[])
        search = self.search_unfiltered(query, top_k, rows, options.retrieval_depth)
        result = yield from (map_progress(search, _drop_partial) if options.search_filter.is_active else search)
        if options.auto_orient and result.evidence and result.verdict != Verdict.CONFIDENT:
            reoriented = yield from self.search_orientations(query, top_k, rows, options.retrieval_depth)
            attempts = [(query, result), *reoriented]
            evidence = [attempt.evidence for _, attempt in attempts if attempt.evidence]
            query, result = attempts[select_orientation(evidence, self.classifier.calibration)]
        verified_claims = []
        for source, position in claims.items():
            if position and result.evidence:
                verified_claims.append((yield from self.verify_claim(query, result, position, source, rows)))
        if options.search_filter.is_active:
            shown_rows = self.index.drop_excluded_rows(options.search_filter.select_rows(self.view_table))
            result = yield from self.filter_result(query, result, top_k, shown_rows)
        if options.ranking:
            result = self.rerank_result(result, options.ranking, result.candidates, top_k)
        return replace(result, claims=verified_claims)

    def _search_rows(
        self,
        query: QueryFeatures,
        result: FinalResult,
        top_k: int,
        rows: np.ndarray,
        count: int,
        retrieval_depth: int = 0,
    ) -> Task[FinalResult]:
        """Retrieve and verify `count` of `rows` per query view. Background candidates are not verified again."""
        yield Progress("Searching")
        views_per_image = -(-self.stats.view_count // max(self.stats.image_count, 1))
        candidate_count = max(count, top_k * views_per_image)
        retrieved, retrieved_rows = self.candidate_search.retrieve_candidates(
            query, candidate_count, rows, retrieval_depth
        )
        by_similarity = rank_candidates(
            select_best_per_image([c for candidates in retrieved for c in candidates]), RankingMode.GLOBAL_DESCRIPTOR
        )
        background_ids = {candidate.reference.image_id for candidate in result.background_candidates}
        partial_result = PartialResult(query.path, query.views, by_similarity[:top_k])
        verified: list[Candidate] = []
        for view, features, candidates in zip(query.views, query.view_features, retrieved, strict=False):
            yield Progress("Verifying", partial_result=None if verified else partial_result)
            pending = [c for c in candidates[:count] if c.reference.image_id not in background_ids]
            if pending:
                verified += self.candidate_search.verify_candidates(
                    view, features, pending, result.background_candidates
                )
        shortlist = assign_weights(select_best_per_image(verified), result.background_candidates)
        if result.background_candidates:
            is_shown = np.isin(
                [c.reference.view_id for c in result.background_candidates], self.view_table.view_ids[rows]
            )
            shortlist += [
                candidate for candidate, shown in zip(result.background_candidates, is_shown, strict=True) if shown
            ]
            verified += result.background_candidates
        has_landmarks = self.method.verification_config.finds_landmarks and count > CLAIM_SHORTLIST_SIZE
        landmarks = find_landmarks(shortlist, verified, result.views) if has_landmarks else []
        result = replace(result, shortlist=shortlist, landmarks=landmarks, retrieved_rows=retrieved_rows)
        return self.rerank_result(result, None, by_similarity, top_k)


def load_localizer(path: Path, device_config: DeviceConfig) -> Task[Localizer]:
    """Open the database at `path` and warm up its model, so that the first query is as fast as later ones."""
    reader = DatabaseReader(path)
    yield Progress("Loading the model")
    method = yield from load_method(reader, device_config)
    yield Progress("Reading the database")
    localizer = Localizer(reader, method)
    yield Progress("Warming up")
    QueryFeatures(method, Path(), [View(Image.new("RGB", (400, 300)))]).view_features  # noqa: B018
    return localizer


def _drop_partial(progress: Progress) -> Progress:
    return replace(progress, partial_result=None)
