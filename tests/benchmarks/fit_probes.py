"""Fit a probe in resources/probes.json: python -m tests.benchmarks.fit_probes {transient,rotation} {dino,dino-base}

People and vehicles are model-labelled by facebook/detr-resnet-50, which needs `pip install transformers`. Overlays are
synthetic. The images are London's references, Oxford, Lund and UKB, so no query of the verdict benchmark is among them.
"""

import json
import sys

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from core.common.progress import run_task
from core.demo.render import render_image
from core.demo.scene import get_street_pose
from core.features.aggregation.pca import project_rows
from core.features.backbones.dinov2 import load_dinov2
from core.features.device import select_device
from core.imaging.decode import read_image
from core.methods.registry import create_method, load_weights
from resources import get_resource_path
from tests.benchmarks.overlays import add_random_overlay
from tests.benchmarks.shared_databases import BENCHMARK_DIRECTORY
from tests.support.real_datasets import DATA_DIRECTORY

DETECTOR = "facebook/detr-resnet-50"
IGNORED, STATIC, PERSON, VEHICLE, OVERLAY = -1, 0, 1, 2, 3
CLASSES = dict.fromkeys(("person", "backpack", "umbrella", "handbag", "suitcase"), PERSON) | dict.fromkeys(
    ("bicycle", "car", "motorcycle", "bus", "train", "truck"), VEHICLE
)
MIN_POSITIVE_SCORE, MIN_IGNORED_SCORE = 0.85, 0.4
L2_WEIGHT = 2e-6
VALIDATION_STRIDE = 6


def list_images():
    strides = {"london/database": 3, "oxford": 3, "lund": 4, "ukbench": 10}
    return [
        path for name, stride in strides.items() for path in sorted((DATA_DIRECTORY / name).rglob("*.jpg"))[::stride]
    ]


def detect_objects(paths):
    """Return for each path its [class, score, x1, y1, x2, y2] rows, in fractions of the image. They are cached."""
    cache = BENCHMARK_DIRECTORY / "detections.json"
    if cache.exists():
        return json.loads(cache.read_text())
    from transformers import pipeline

    detector, detections = pipeline("object-detection", DETECTOR, model_kwargs={"use_kernels": False}), []
    detector.image_processor.size = {"shortest_edge": 384, "longest_edge": 640}
    for path in paths:
        image = read_image(path, 256)
        detections.append(
            [
                [CLASSES[box["label"]], box["score"], *(np.array(list(box["box"].values())) / (image.size * 2))]
                for box in detector(image, threshold=MIN_IGNORED_SCORE)
                if box["label"] in CLASSES
            ]
        )
    cache.write_text(json.dumps(detections))
    return detections


def rasterize_detections(detections, size):
    """Return (height, width) class labels: a sure box's inner ellipse is positive, and the rest of a box ignored."""
    labels = Image.new("I", size, STATIC)
    draw = ImageDraw.Draw(labels)
    for _, _, *box in detections:
        draw.rectangle((np.array(box) * (size * 2)).tolist(), IGNORED)
    for label, score, *box in detections:
        if score >= MIN_POSITIVE_SCORE:
            draw.ellipse((np.array(box) * (size * 2)).tolist(), label)
    return np.array(labels)


def generate_samples(rng):
    """Yield (source index, image, pixel labels): each image as it is or darkened, and half of them with overlays."""
    paths = list_images()
    images = [read_image(path, 256) for path in paths]
    detections = detect_objects(paths)
    for light in ("noon", "evening"):
        poses = [get_street_pose(rng.integers(5), rng.uniform(20, 220), 0, rng.uniform(0, 360)) for _ in range(12)]
        images += [render_image(pose, light) for pose in poses]
        detections += [[]] * len(poses)
    for index, (image, boxes) in enumerate(zip(images, detections, strict=True)):
        labels = rasterize_detections(boxes, image.size)
        if rng.random() < 0.25:
            image = ImageEnhance.Brightness(ImageEnhance.Color(image).enhance(rng.random())).enhance(
                rng.uniform(0.3, 1)
            )
        if rng.random() < 0.3:
            image, labels = ImageOps.mirror(image), labels[:, ::-1]
        if rng.random() < 0.55:
            image, mask = add_random_overlay(image, rng)
            labels = np.where(mask, OVERLAY, labels)
        yield index, image, labels


def pool_labels(labels, rows, columns):
    """Return a label per cell: the class that covers 50% of it, or STATIC where that covers 95%."""
    shares = F.one_hot(torch.from_numpy(labels + 1).long(), OVERLAY + 2).permute(2, 0, 1).float()
    share, label = F.adaptive_avg_pool2d(shares, (rows, columns)).flatten(1).max(0)
    return torch.where(share >= torch.where(label - 1 == STATIC, 0.95, 0.5), label - 1, IGNORED)


def extract_scale(method, image, patches):
    return load_dinov2(method.backbone, method.weights_path, method.device_config).extract_features([image], [patches])[
        0
    ][0]


def extract_rotation_cells(method):
    """Return cell descriptors, labels and source indexes. A label is the clockwise quarter turns to upright."""
    parts = []
    for index, image, _ in generate_samples(np.random.default_rng(0)):
        descriptors = extract_scale(method, image.rotate(90 * (index % 4), expand=True), 110).descriptors.cpu()
        parts.append((descriptors, *torch.tensor([[index % 4], [index // 4]]).expand(-1, len(descriptors))))
    return map(torch.cat, zip(*parts, strict=True))


def extract_transient_cells(method):
    """Return the labelled cells' descriptors, labels and source indexes. Each image is taken at one query scale."""
    rng, parts = np.random.default_rng(0), []
    for index, image, labels in generate_samples(rng):
        scale = extract_scale(method, image, int(rng.choice([440, 220, 110], p=[0.5, 0.35, 0.15])))
        cells = pool_labels(labels, scale.rows, scale.columns)
        is_sampled = (cells > STATIC) | ((cells == STATIC) & torch.from_numpy(rng.random(len(cells)) < 0.5))
        parts.append(
            (scale.descriptors.cpu()[is_sampled], cells[is_sampled], torch.full([int(is_sampled.sum())], index))
        )
    return map(torch.cat, zip(*parts, strict=True))


def fit_softmax(descriptors, labels):
    """Return the (channels + 1, classes) affine map of a multinomial logistic regression."""
    weights = torch.zeros(descriptors.shape[1] + 1, OVERLAY + 1, requires_grad=True)
    optimizer = torch.optim.LBFGS([weights], max_iter=150, line_search_fn="strong_wolfe")
    mean = descriptors.mean(0)
    centred = descriptors - mean

    def compute_loss():
        optimizer.zero_grad()
        loss = F.cross_entropy(centred @ weights[:-1] + weights[-1], labels) + L2_WEIGHT * weights[:-1].square().sum()
        loss.backward()
        return loss

    optimizer.step(compute_loss)
    return torch.vstack([weights[:-1], weights[-1] - mean @ weights[:-1]]).detach()


def main(probe_name, method_name):
    method = run_task(load_weights(create_method(method_name, {}, select_device())))
    descriptors, labels, sources = {"transient": extract_transient_cells, "rotation": extract_rotation_cells}[
        probe_name
    ](method)
    is_training = sources % VALIDATION_STRIDE != 0
    probe = fit_softmax(descriptors[is_training].float(), labels[is_training])
    probabilities, labels = project_rows(descriptors[~is_training], probe).softmax(1), labels[~is_training]
    for label in labels.unique():
        share = (probabilities[labels == label, 0] < 0.5).float().mean()
        print(f"{share:.1%} of {(labels == label).sum():,} held-out cells of class {label} are not called class 0")
    path = get_resource_path("probes.json")
    probes = json.loads(path.read_text())
    probes.setdefault(method.backbone, {})[probe_name] = probe.T.double().numpy().round(2).tolist()
    path.write_text(json.dumps(probes, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
