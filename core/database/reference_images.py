"""Reading the pixels of a reference view, from its original file or from its stored thumbnail."""

from pathlib import Path

from PIL import Image

from core.common.errors import FileError
from core.common.files import get_file_fingerprint
from core.database.reader import DatabaseReader, ReferenceView
from core.imaging.lens import MAX_FOV, MIN_FOV
from core.imaging.perspective import PerspectiveCrop
from core.imaging.thumbnail import decode_thumbnail
from core.imaging.views import is_panorama_view, open_view_decoder, render_crops


def read_reference_image(reader: DatabaseReader, reference: ReferenceView, min_side: int) -> Image.Image:
    """Return the view from its original at a resolution of `min_side` pixels, or its thumbnail as a fallback."""
    return read_original_view(reference, min_side) or decode_thumbnail(reader.read_thumbnails([reference.view_id])[0])


def read_original_view(reference: ReferenceView, min_side: int | None = None) -> Image.Image | None:
    """Return the view rendered from its original file, or None if that file is missing, changed or on another host."""
    path = Path(reference.image_path)
    # The path is untrusted, and even a stat of a UNC path makes Windows send credentials to its host.
    if reference.image_path.replace("\\", "/").startswith(("//", "/??/")) or not path.is_absolute():
        return None
    if reference.file_fingerprint is None or get_file_fingerprint(path) != reference.file_fingerprint:
        return None
    try:
        decode, extent, _ = open_view_decoder(path, reference.frame, is_panorama_view(reference))
        if extent is None or reference.fov is None or not MIN_FOV < reference.fov < MAX_FOV:
            return decode(min_side)
        crop = PerspectiveCrop(reference.yaw, reference.pitch, reference.fov)
        return render_crops(decode, extent, [crop], min_side)[0]
    except FileError:
        return None
