"""The evaluation protocols of the supported benchmarks."""

from enum import StrEnum
from pathlib import Path

RECALL_RANKS = (1, 5, 10, 15, 20)
CURVE_RANKS = range(1, max(RECALL_RANKS) + 1)


class Protocol(StrEnum):
    PITTSBURGH = "pittsburgh"  # Recall@N, in which every reference image counts as one rank.
    TOKYO = "tokyo"  # Recall@N over the best image of each panorama.
    OXFORD = "oxford"  # mAP; also used for the Paris dataset.
    UKB = "ukb"

    @property
    def uses_positions(self) -> bool:
        return self in (Protocol.PITTSBURGH, Protocol.TOKYO)


def is_tokyo(queries: Path) -> bool:
    return queries.suffix.lower() == ".mat" and "tokyo" in queries.name.lower()
