import json

from hypothesis import given
from hypothesis import strategies as st

from core.geo.bbox import BoundingBox
from core.imaging.transforms import ImageTransform, MaskStroke, Region
from core.localization.query_options import QueryOptions, SearchFilter
from core.localization.stored_options import parse_query_options, serialize_query_options
from core.matching.types import RankingMode

NUMBERS = st.floats(-180, 180)
POINTS = st.tuples(NUMBERS, NUMBERS)
REGIONS = st.builds(Region, st.tuples(NUMBERS, NUMBERS, NUMBERS, NUMBERS), st.integers(0, 7))
STROKES = st.builds(MaskStroke, st.lists(POINTS, min_size=1, max_size=3).map(tuple), NUMBERS, st.integers(0, 7))
TRANSFORMS = st.builds(
    ImageTransform, st.tuples(STROKES), st.tuples(REGIONS), st.none() | REGIONS, st.booleans(), NUMBERS, st.booleans()
)
DATES = st.none() | st.dates()
BOUNDING_BOXES = st.none() | st.builds(BoundingBox, NUMBERS, NUMBERS, NUMBERS, NUMBERS)
SEARCH_FILTERS = st.builds(SearchFilter, BOUNDING_BOXES, st.none() | POINTS, NUMBERS, DATES, DATES)


@given(
    st.builds(
        QueryOptions,
        TRANSFORMS,
        SEARCH_FILTERS,
        st.none() | st.sampled_from(RankingMode),
        st.none() | NUMBERS,
        st.booleans(),
    )
)
def test_query_options_round_trip_through_json(options):
    stored = json.loads(json.dumps(serialize_query_options(options)))
    assert parse_query_options(stored, options.frame) == options
