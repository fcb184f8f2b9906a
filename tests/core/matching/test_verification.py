import numpy as np
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.ndimage import binary_erosion

from core.common.progress import run_task
from core.demo.render import render_image
from core.demo.scene import get_street_pose
from core.matching.nearest_neighbors import NearestNeighborMatcher
from core.matching.ransac import compute_residuals, fit_affine
from core.matching.subpixel import refine_keypoints

SEEDS = st.integers(0, 10_000)


@given(SEEDS, st.floats(0.5, 2), st.floats(-0.3, 0.3), st.sampled_from(["similarity", "affine"]))
def test_ransac_recovers_transform_with_half_outliers(seed, scale_ratio, angle, sampling):
    generator = torch.Generator().manual_seed(seed)
    source, noise = torch.rand(2, 200, 2, generator=generator) - 0.5
    linear = scale_ratio * torch.tensor([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]).float()
    expected = source @ linear + 0.1
    target = torch.where(torch.arange(200)[:, None] % 2 == 0, expected + 0.01 * noise, 2 * noise)
    weights = 0.5 + 0.5 * torch.rand(1, 200, generator=generator)
    transforms = fit_affine(source, target[None], weights, 0.05, sampling)
    assert compute_residuals(transforms, source, expected[None]).max() < 0.03


@given(SEEDS, st.sampled_from([1, 7, 256, 1000]), st.sampled_from([16, 96, 1024]))
def test_packed_matcher_finds_nearest_neighbors(seed, feature_count, dimensions):
    generator = torch.Generator().manual_seed(seed)
    references, query = (torch.randn(*shape, dimensions, generator=generator) for shape in ((3, feature_count), (20,)))
    query[0] = 5 * references[1, -1]
    cosines = F.normalize(references, dim=2) @ F.normalize(query, dim=1).T
    similarity, nearest, mutual = NearestNeighborMatcher(references).match_descriptors(query)
    assert torch.allclose(similarity, cosines.amax(1), atol=0.02)
    assert torch.allclose(cosines.gather(1, nearest[:, None])[:, 0], cosines.amax(1), atol=0.03)
    assert nearest[1, 0] == feature_count - 1
    assert mutual[1, 0]
    # Per query feature, by how much its cosine with its neighbor exceeds that of every other query feature.
    reverse_cosines = cosines.gather(1, nearest[..., None].expand(-1, -1, 20))
    margins = reverse_cosines.diagonal(dim1=1, dim2=2) - (reverse_cosines - 2 * torch.eye(20)).amax(2)
    is_decisive = margins.abs() > 0.03
    assert torch.equal(mutual[is_decisive], margins[is_decisive] > 0)


def test_refined_keypoints_are_more_accurate_than_cell_size(town_localizer, town_manifest, tmp_path):
    reference = Image.open(town_manifest.with_suffix("") / "street2-108m-out.jpg")
    box = np.array([37, 23, 437, 323])
    reference.crop(box.tolist()).save(tmp_path / "crop.png")
    result = run_task(town_localizer.localize_image(tmp_path / "crop.png"))
    pairs = refine_keypoints(result.views[0].image, reference, result.candidates[0].matches).inliers
    errors = np.linalg.norm(pairs[:, 0] * (box[2:] - box[:2]) + box[:2] - pairs[:, 1] * reference.size, axis=1)
    assert len(pairs) > 30
    assert np.median(errors) < 2  # A cell is 20 of these pixels.


def test_inliers_lie_on_buildings_rather_than_sky_or_road(town_localizer, town_query_paths):
    result = run_task(town_localizer.localize_image(town_query_paths["evening-street"]))
    best = result.candidates[0]
    points = refine_keypoints(result.views[0].image, Image.open(best.reference.image_path), best.matches).inliers[:, 0]
    pose = get_street_pose(1, 113, -1, 13)
    noon, overcast = (np.asarray(render_image(pose, light), float) for light in ("noon", "overcast"))
    is_sky = binary_erosion(np.abs(noon * 0.78 - overcast)[..., 0] > 45, iterations=4)  # Erosion admits the skyline.
    x, y = (points * (480, 360)).astype(int).T
    assert is_sky[10, 200]
    assert np.mean(is_sky[y, x] | (y > 0.8 * 360)) < 0.05
