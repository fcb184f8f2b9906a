"""The synthetic town as image files: references along every street, and queries with other poses and lighting."""

import csv
from collections.abc import Mapping
from pathlib import Path

from core.common.files import atomic_replace
from core.common.progress import Progress, Task
from core.demo.render import Lighting, render_image
from core.demo.scene import STREET_BEARINGS, Pose, get_street_pose

RenderSpecs = Mapping[str, tuple[Pose, Lighting]]  # By file stem.

REFERENCE_SPECS: RenderSpecs = {
    f"street{street + 1}-{along:03}m-{direction}": (get_street_pose(street, along, across, yaw), "noon")
    for street in range(len(STREET_BEARINGS))
    for direction, across, yaw in (("out", 2.5, 0), ("in", -2.5, 180))
    for along in range(60, 181, 12)
}
QUERY_SPECS: RenderSpecs = {
    "evening-street": (get_street_pose(1, 113, -1, 13), "evening"),
    "overcast-street": (get_street_pose(3, 90, 4, -10), "overcast"),
    "towards-the-church": (get_street_pose(4, 138, 0.5, 171), "evening"),
}


def write_images(output_directory: Path, specs: RenderSpecs, size: tuple[int, int] = (480, 360)) -> Task[Path]:
    """Render the images of `specs` that `output_directory` lacks. Return the path of their CSV manifest, beside it."""
    output_directory.mkdir(parents=True, exist_ok=True)
    rows = []
    for index, (name, (pose, lighting)) in enumerate(specs.items()):
        yield Progress("Rendering the synthetic town", index, len(specs))
        image_path = output_directory / f"{name}.jpg"
        if not image_path.exists():
            with atomic_replace(image_path, durable=False) as temp_path:
                render_image(pose, lighting, size).save(temp_path, "JPEG", quality=90)
        rows.append((f"{output_directory.name}/{image_path.name}", *pose.position, pose.heading))
    manifest_path = output_directory.with_suffix(".csv")
    with manifest_path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("file", "lat", "lon", "heading"), *rows])
    return manifest_path
