"""Finding the orientation of a query that was saved mirrored or rotated."""

from core.imaging.transforms import MIRRORED, QUARTER_TURNS, Orientation
from core.imaging.views import is_panorama_view
from core.localization.query_features import QueryFeatures

MIN_ROTATION_PROBABILITY = 0.2


def propose_orientations(query: QueryFeatures) -> list[Orientation]:
    """Return the other orientations in which to search: the mirror image, and the rotations that are plausible.

    A panorama, and a query that the user has mirrored or rotated, keep their orientation.
    """
    view, probabilities = query.views[0], query.view_features[0].rotation_probabilities
    if is_panorama_view(view) or view.transform.mirror or view.transform.degrees % 360:
        return []
    if probabilities is None:
        return [MIRRORED, *QUARTER_TURNS]
    pairs = zip((MIRRORED, *QUARTER_TURNS), probabilities, strict=True)
    return [orientation for orientation, probability in pairs if probability >= MIN_ROTATION_PROBABILITY]
