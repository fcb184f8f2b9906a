"""Low-resolution settings and a subset of the synthetic town, on which even the slow methods take seconds."""

import numpy as np
from PIL import Image, ImageOps

from tests.support.real_datasets import read_manifest_rows, write_manifest

BACKBONE = "vit_small_patch14_reg4_dinov2.lvd142m"
SMALL_SETTINGS = {"patches": 100, "max_side": 128}


def get_small_settings(name):
    from core.methods.registry import METHODS

    return {key: value for key, value in SMALL_SETTINGS.items() if key in METHODS[name].settings_type.model_fields}


def write_two_street_manifest(town_manifest, path):
    """Write a manifest of 12 references to `path`. Three are within 25 m of the query `overcast-street`."""
    rows = [row for row in read_manifest_rows(town_manifest) if row[0].match("street[14]-*-out.jpg")]
    return write_manifest(path, rows[:6] + rows[11:17])


def write_crops(manifest, output_directory):
    """Return manifest rows for crops of every third reference, each at the position of its reference."""
    rows = []
    for path, *values in read_manifest_rows(manifest)[::3]:
        crop_path = output_directory / f"crop-{path.name}"
        ImageOps.crop(Image.open(path), 8).save(crop_path)
        rows.append((crop_path, *values))
    return rows


def write_onnx_model(path, shape=("batch", 3, "height", "width"), pool=(8, 8)):
    """Write a model to `path` whose global descriptor is the input image, average-pooled by `pool` and flattened."""
    import onnx
    from onnx import TensorProto, helper, numpy_helper

    nodes = [
        helper.make_node("AveragePool", ["image"], ["thumbnail"], kernel_shape=pool, strides=pool),
        helper.make_node("Reshape", ["thumbnail", "flat"], ["descriptor"]),
    ]
    graph = helper.make_graph(
        nodes,
        "thumbnail",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("descriptor", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.array([1, -1]), "flat")],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path)
    return path
