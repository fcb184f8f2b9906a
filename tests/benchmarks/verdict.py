"""Whether the verdict holds: python -m tests.benchmarks.verdict [--method dino] [--fit]

It reads what `tests.benchmarks.verdict_samples` collected. Each dataset is judged by a calibration that was fitted on
the others. --fit then writes the shipped calibration from all of them, for the features that it already names.
"""

import argparse
import json
from collections import Counter
from dataclasses import dataclass

import numpy as np

from core.common.progress import run_task
from core.evaluation.calibration_fit import fit_calibration
from core.geo.geodesy import compute_distance_m
from core.localization.confidence.model import load_shipped_calibration
from core.localization.confidence.verdict import ClusterAssessment, assess_unfiltered, select_orientation
from core.localization.position_claims import classify_claim
from core.localization.result import MATCH_RADIUS_M, CandidateCluster, ClaimOutcome, Verdict
from core.localization.sequence import smooth_sequence
from core.matching.types import CLUSTER_RADIUS_M
from resources import get_resource_path
from tests.benchmarks.verdict_samples import DATASETS, Trial, load_scenario_localizer, load_trials, select_queries

REAL_GPS_DATASETS = ("london", "timisoara", "berlin-halensee")
FITTED_SCENARIOS = (
    "whole",
    "5 images",
    "30 images",
    "extended",
    "stale",
    "cropped",
    "captioned",
    "mirrored",
    "another town",
)
COVERED_WEIGHT = 1.4  # With it, about half of the fitted searches have a reference at the place.
PRIOR_STRENGTH = 1.0
BIN_COUNT = 10


@dataclass(frozen=True)
class TrialOutcome:
    trial: Trial
    assessment: ClusterAssessment
    error_m: float
    is_top1_correct: bool
    claim_outcome: ClaimOutcome | None

    @property
    def is_confident(self):
        return self.assessment.verdict == Verdict.CONFIDENT


def fit_trials(trials):
    """Return a calibration in which every dataset counts about the same."""
    shipped = load_shipped_calibration()
    zero_weights = {
        "match_weights": dict.fromkeys(shipped.match_weights, 0.0),
        "distance_weights": dict.fromkeys(shipped.distance_weights, 0.0),
        "distance_scale": 0.5,
    }
    trials = [trial for trial in trials if trial.scenario in FITTED_SCENARIOS]
    trials = [trial for trial in trials if (trial.scenario, trial.is_covered) != ("mirrored", True)]
    counts = Counter(trial.dataset for trial in trials)
    weights = np.array([(len(trials) / len(counts) / counts[trial.dataset]) ** 0.5 for trial in trials])
    weights *= [COVERED_WEIGHT if trial.is_covered else 1 for trial in trials]
    query_count = len({(trial.dataset, trial.query_index) for trial in trials})
    prior = shipped.model_copy(update=zero_weights)
    samples, has_real_gps = [trial.sample for trial in trials], [trial.dataset in REAL_GPS_DATASETS for trial in trials]
    match = fit_calibration(samples, weights, prior, PRIOR_STRENGTH, query_count)
    # Invented positions have no GPS error, so they would make the radius too small.
    distance = fit_calibration(samples, weights * has_real_gps, prior, PRIOR_STRENGTH, query_count)
    return distance.model_copy(update={"match_weights": match.match_weights})


def assess_trial(trial, calibration):
    index = select_orientation(trial.sample.attempts, calibration)
    assessment, error_m = trial.sample.assess_with(calibration)
    evidence = trial.sample.attempts[index]
    claim_outcome = None
    if trial.claim:
        overall = assess_unfiltered(evidence, calibration)
        unfiltered = CandidateCluster([], evidence.unfiltered.estimate, overall.match_probability, overall.radius_m)
        local = CandidateCluster([], evidence.clusters[0].estimate, assessment.match_probability, assessment.radius_m)
        claim_outcome = classify_claim(trial.claim, unfiltered, local)
    return TrialOutcome(trial, assessment, error_m, trial.first_errors_m[index] <= MATCH_RADIUS_M, claim_outcome)


def cross_validate(trials):
    outcomes = []
    for dataset in {trial.dataset for trial in trials}:
        calibration = fit_trials([trial for trial in trials if trial.dataset != dataset])
        outcomes += [assess_trial(trial, calibration) for trial in trials if trial.dataset == dataset]
    return outcomes


def select_outcomes(outcomes, scenario=None, is_covered=None, dataset=None):
    return [
        outcome
        for outcome in outcomes
        if scenario in (None, outcome.trial.scenario)
        and is_covered in (None, outcome.trial.is_covered)
        and dataset in (None, outcome.trial.dataset)
    ]


def format_share(flags):
    return f"{sum(flags)}/{len(flags)} ({np.mean(flags):.1%})" if len(flags) else "–"


def compute_ece(probabilities, labels):
    """Return the expected calibration error over ten bins of equal width."""
    bins = np.minimum(np.array(probabilities) * BIN_COUNT, BIN_COUNT - 1).astype(int)
    return np.abs(np.bincount(bins, np.subtract(probabilities, labels))).sum() / len(bins)


def format_ece(outcomes):
    errors = np.array([outcome.error_m for outcome in outcomes])
    match = compute_ece([o.assessment.match_probability for o in outcomes], errors <= CLUSTER_RADIUS_M)
    return f"{match:.3f}, {compute_ece([o.assessment.confidence for o in outcomes], errors <= MATCH_RADIUS_M):.3f}"


def format_radius(confident):
    coverage_text = format_share([outcome.error_m <= outcome.assessment.radius_m for outcome in confident])
    return (
        f"{coverage_text}, median {np.median([o.assessment.radius_m for o in confident]):.0f} m" if confident else "–"
    )


def print_scenarios(outcomes):
    print("| Scenario | Absent and confident | Right first and confident | Confident and within 100 m |")
    for scenario in (*FITTED_SCENARIOS, "rotated", "40 m filter"):
        absent, covered = (select_outcomes(outcomes, scenario, is_covered) for is_covered in (False, True))
        columns = (
            [outcome.is_confident for outcome in absent],
            [outcome.is_confident for outcome in covered if outcome.is_top1_correct],
            [outcome.error_m <= CLUSTER_RADIUS_M for outcome in covered if outcome.is_confident],
        )
        print("|", " | ".join([scenario, *map(format_share, columns)]), "|")
    for scenario in ("false claim", "true claim"):
        claims = [outcome.claim_outcome for outcome in select_outcomes(outcomes, scenario)]
        print(scenario, {str(kind): format_share([claim == kind for claim in claims]) for kind in ClaimOutcome})


def print_datasets(outcomes):
    print("| Dataset | Recall@1 | Right and confident | Right and not found | Within 100 m | Absent | Radius | ECE |")
    shares = []
    for dataset in (name for name in DATASETS if select_outcomes(outcomes, dataset=name)):
        covered = select_outcomes(outcomes, "whole", True, dataset)
        verdicts = [outcome.assessment.verdict for outcome in covered if outcome.is_top1_correct]
        confident = [outcome for outcome in covered if outcome.is_confident]
        absent = [o for o in select_outcomes(outcomes, None, False, dataset) if o.trial.scenario in FITTED_SCENARIOS]
        columns = (
            [outcome.is_top1_correct for outcome in covered],
            [verdict == Verdict.CONFIDENT for verdict in verdicts],
            [verdict == Verdict.NOT_FOUND for verdict in verdicts],
            [outcome.error_m <= CLUSTER_RADIUS_M for outcome in confident],
            [outcome.is_confident for outcome in absent],
        )
        shares.append([np.mean(column) for column in columns[:3]])
        ece = format_ece(select_outcomes(outcomes, "whole", None, dataset))
        print("|", " | ".join([dataset, *map(format_share, columns), format_radius(confident), ece]), "|")
    print("Mean over the datasets: Recall@1 {:.1%}, confident {:.1%}, not found {:.1%}".format(*np.mean(shares, 0)))
    covered = select_outcomes(outcomes, "whole", True)
    print(
        "Radius, real GPS:",
        format_radius([o for o in covered if o.is_confident and o.trial.dataset in REAL_GPS_DATASETS]),
    )
    print(
        "ECE at 100 m and 25 m:", format_ece(select_outcomes(outcomes, "whole")), "; covered only:", format_ece(covered)
    )


def print_london_recall(outcomes):
    for scenario in ("whole", "mirrored", "rotated", "captioned"):
        hits = [outcome.is_top1_correct for outcome in select_outcomes(outcomes, scenario, True, "london")]
        print(f"London Recall@1, {scenario}: {format_share(hits)}")


def print_sequence_recall(trials):
    """Print Recall@1 with and without smoothing, over every query and every third one, in capture order."""
    for dataset in ("london", "gardens-point", "berlin-kudamm", "nordland"):
        stored_trials = sorted(
            (t for t in trials if t.result and t.dataset == dataset), key=lambda trial: trial.query_index
        )
        for subset in (stored_trials, stored_trials[::3]) if stored_trials else ():
            unsmoothed = [trial.result for trial in subset]
            smoothed = run_task(smooth_sequence(load_scenario_localizer(dataset, "whole", 0, "dino"), unsmoothed))
            hits = (
                [
                    compute_distance_m(*result.shortlist[0].position, *t.sample.ground_truth) <= MATCH_RADIUS_M
                    for result, t in zip(results, subset, strict=True)
                ]
                for results in (unsmoothed, smoothed)
            )
            print(f"Track, {dataset}: alone {{}}, together {{}}".format(*map(format_share, hits)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", default="dino")
    parser.add_argument("--skip", type=int, default=0, help="report without the first queries of each dataset")
    parser.add_argument("--fit", action="store_true")
    arguments = parser.parse_args()
    trials = load_trials(arguments.method)
    if arguments.method == "dino":
        outcomes = cross_validate(trials)
    else:  # The shipped weights are fitted on `dino` alone.
        outcomes = [assess_trial(trial, load_shipped_calibration()) for trial in trials]
    skipped = {dataset: select_queries(dataset, None)[: arguments.skip] for dataset in DATASETS}
    outcomes = [outcome for outcome in outcomes if outcome.trial.query_index not in skipped[outcome.trial.dataset]]
    for print_table in (print_scenarios, print_datasets, print_london_recall):
        print_table(outcomes)
    if arguments.method == "dino":
        print_sequence_recall(trials)
    if arguments.fit:
        get_resource_path("calibration.json").write_text(json.dumps(fit_trials(trials).model_dump(), indent=1) + "\n")


if __name__ == "__main__":
    main()
