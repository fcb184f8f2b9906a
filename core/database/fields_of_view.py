"""The field of view that a source states for a flat image. It overrides the focal length in the image's EXIF."""

from collections.abc import Iterable

from sqlalchemy import Connection, bindparam, select, update
from sqlalchemy.dialects.sqlite import insert

from core.database.schema import fields_of_view, images, views
from core.imaging.lens import MAX_FOV, MIN_FOV
from core.sources.record import ImageRecord, SkippedImage


def save_fields_of_view(connection: Connection, entries: Iterable[ImageRecord | SkippedImage]) -> None:
    """Store the `fov` of each entry that has a plausible one. The entries' rows in `images` must exist."""
    fov_by_image = {
        (str(entry.image_path), entry.frame): entry.fov
        for entry in entries
        if isinstance(entry, ImageRecord) and entry.fov and MIN_FOV < entry.fov < MAX_FOV
    }
    if not fov_by_image:
        return
    query = select(images.c.id, images.c.path, images.c.frame)
    rows = [
        {"image_id": image_id, "fov": fov_by_image[path, frame]}
        for image_id, path, frame in connection.execute(
            query.where(images.c.path.in_({key[0] for key in fov_by_image}))
        )
        if (path, frame) in fov_by_image
    ]
    connection.execute(insert(fields_of_view).prefix_with("OR REPLACE"), rows)
    apply_fields_of_view(connection, [row["image_id"] for row in rows])


def apply_fields_of_view(connection: Connection, image_ids: Iterable[int]) -> None:
    """Copy the stored fields of view to the views of `image_ids`, except panorama views, whose pitch is not 0."""
    stored_fov = select(fields_of_view.c.fov).where(fields_of_view.c.image_id == bindparam("key")).scalar_subquery()
    is_flat_view = views.c.image_id == bindparam("key"), views.c.pitch == 0, stored_fov.is_not(None)
    connection.execute(update(views).where(*is_flat_view).values(fov=stored_fov), [{"key": key} for key in image_ids])
