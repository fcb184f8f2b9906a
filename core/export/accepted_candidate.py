"""Finding the candidate that the analyst accepted."""

from typing import TYPE_CHECKING

from core.annotations.store import Annotation
from core.localization.navigation import find_rows_near, verify_row
from core.localization.result import Candidate, FinalResult

if TYPE_CHECKING:
    from core.localization.localizer import Localizer

POSITION_TOLERANCE_M = 1.0


def find_accepted_candidate(
    localizer: Localizer, result: FinalResult, annotation: Annotation | None
) -> Candidate | None:
    """Return the accepted view, verified against the query, or None if it is not in the localizer's database.

    It need not be on the shortlist: the analyst may have navigated to it, or to another view of its panorama.
    `result` must still have the query's descriptors.
    """
    if not (annotation and (position := annotation.manual_position) and position.image):
        return None
    for candidate in result.shortlist:
        if annotation.accepts_view(candidate.reference):
            return candidate
    if not result.shortlist:
        return None
    rows = find_rows_near(localizer.view_table, (position.lat, position.lon), POSITION_TOLERANCE_M)
    for row, reference in zip(rows, localizer.reader.read_references(localizer.view_table.view_ids[rows]), strict=True):
        if annotation.accepts_view(reference):
            return verify_row(localizer, result, int(row), result.shortlist[0].query_view_index)
    return None
