"""Serialization of `QueryOptions` as the JSON that an annotation stores under the key `search`."""

from collections.abc import Mapping
from datetime import date
from typing import Any

from core.geo.bbox import BoundingBox
from core.imaging.transforms import ImageTransform, MaskStroke, Region
from core.localization.query_options import QueryOptions, SearchFilter
from core.matching.types import RankingMode


def serialize_query_options(options: QueryOptions) -> dict[str, Any]:
    """Return every option except `frame`, which is part of the annotation's key."""
    transform, search_filter = options.transform, options.search_filter
    return {
        "strokes": [
            {"points": stroke.points, "radius": stroke.radius, "view": stroke.view_index}
            for stroke in transform.strokes
        ],
        "hidden": [_serialize_region(region) for region in transform.masked_regions],
        "crop": transform.crop and _serialize_region(transform.crop),
        "mirror": transform.mirror,
        "degrees": transform.degrees,
        "in_pixels": transform.in_pixels,
        "area": search_filter.bbox
        and [search_filter.bbox.west, search_filter.bbox.south, search_filter.bbox.east, search_filter.bbox.north],
        "near": search_filter.near,
        "radius_m": search_filter.radius_m,
        "since": search_filter.since and search_filter.since.isoformat(),
        "until": search_filter.until and search_filter.until.isoformat(),
        "ranking": options.ranking and options.ranking.value,
        "ignore_landmarks": options.ignore_landmarks,
        "auto_orient": options.auto_orient,
        "claim": options.claimed_position,
    }


def parse_query_options(stored: Mapping[str, Any], frame: float | None) -> QueryOptions:
    """Invert `serialize_query_options`. Read newly added keys with `stored.get`, since older entries lack them."""
    transform = ImageTransform(
        strokes=tuple(
            MaskStroke(tuple(map(tuple, stroke["points"])), stroke["radius"], stroke["view"])
            for stroke in stored["strokes"]
        ),
        masked_regions=tuple(map(_parse_region, stored["hidden"])),
        crop=stored["crop"] and _parse_region(stored["crop"]),
        mirror=stored["mirror"],
        degrees=stored["degrees"],
        in_pixels=stored["in_pixels"],
    )
    search_filter = SearchFilter(
        bbox=stored["area"] and BoundingBox(*stored["area"]),
        near=stored["near"] and tuple(stored["near"]),
        radius_m=stored["radius_m"],
        since=stored["since"] and date.fromisoformat(stored["since"]),
        until=stored["until"] and date.fromisoformat(stored["until"]),
    )
    ranking = stored["ranking"] and RankingMode(stored["ranking"])
    return QueryOptions(
        transform=transform,
        search_filter=search_filter,
        ranking=ranking,
        frame=frame,
        ignore_landmarks=stored["ignore_landmarks"],
        auto_orient=stored["auto_orient"],
        claimed_position=stored["claim"] and tuple(stored["claim"]),
    )


def _serialize_region(region: Region) -> dict[str, Any]:
    return {"box": [float(edge) for edge in region.box], "view": int(region.view_index)}


def _parse_region(stored: Mapping[str, Any]) -> Region:
    return Region(tuple(stored["box"]), stored["view"])
