"""The papers' equations, on inputs that are small enough to verify by calculation."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from core.features.aggregation.memory_vectors import compute_p_inv_vector
from core.features.aggregation.pca import fit_whitening, project_and_normalize, project_rows
from core.features.aggregation.pooling import compute_even_spans, compute_square_spans
from core.features.aggregation.vlad import compute_vlad
from core.methods.delf import SCALES, AttentiveFeatures, DelfSettings, aggregate_features, apply_scale_mask
from core.methods.mfc import MfcSettings, compute_multi_scale_feature, compute_pyramid_weights
from core.methods.netvlad import apply_netvlad, compute_ranking_loss, initialize_layer
from core.search.flat_index import FlatIndex


def make_noise(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0))


def make_unit_vector(*values):
    return F.normalize(torch.tensor(values, dtype=torch.float32), dim=0)


@given(st.integers(1, 60))
def test_p_inv_equals_pseudo_inverse_for_any_row_count(count):
    rows = make_noise(count, 16).double()
    expected = F.normalize(torch.linalg.pinv(rows).sum(1), dim=0)
    assert torch.allclose(compute_p_inv_vector(rows, 1e-9), expected, atol=1e-4)


def test_p_inv_counts_repeated_descriptor_once():
    rows = torch.tensor([[1.0, 0]] * 50 + [[0, 1.0]])
    assert torch.allclose(compute_p_inv_vector(rows, 1e-4), make_unit_vector(1, 1), atol=1e-3)


def test_delf_scales_equal_published_values():
    assert sorted(SCALES) == pytest.approx([0.25, 0.3536, 0.5, 0.7071, 1, 1.4142, 2], abs=1e-4)


@pytest.mark.parametrize("vector", ["p-inv", "sum"])
def test_delf_aggregates_empty_scale_to_zeros(vector):
    features = AttentiveFeatures(make_noise(300, 1024), torch.tensor([0] * 299 + [3]), None)
    descriptor = aggregate_features(features, DelfSettings(dimensions=128, vector=vector))
    assert descriptor.shape == (7, 128)
    assert (descriptor.norm(dim=1) * 7**0.5).tolist() == pytest.approx([1, 0, 0, 1, 0, 0, 0], abs=1e-5)
    assert aggregate_features(features, DelfSettings(aggregation="naive", vector=vector)).shape == (1, 1024)


@pytest.mark.parametrize(("mask", "bandwidth"), [("identity", 0), ("tri-diagonal", 1), ("unrestricted", 6)])
def test_scale_mask_gives_masked_sum_of_similarities(mask, bandwidth):
    query, reference = make_noise(2, 7, 8)
    expected = sum(query[i] @ reference[j] for i in range(7) for j in range(7) if abs(i - j) <= bandwidth)
    assert torch.allclose((apply_scale_mask(query, mask) * reference).sum(), expected, atol=1e-4)


@given(st.integers(1, 80), st.integers(1, 6), st.sampled_from([0, 0.4]))
def test_even_spans_cover_any_length(length, count, overlap):
    cells = [range(length)[span] for span in compute_even_spans(length, count, overlap)]
    assert len(cells) == count
    assert all(cells)
    assert set().union(*cells) == set(range(length))


def test_even_spans_have_requested_overlap():
    assert compute_even_spans(16, 2, 0.4) == [slice(0, 10), slice(6, 16)]
    assert compute_even_spans(9, 3, 0) == [slice(0, 3), slice(3, 6), slice(6, 9)]


def test_rmac_has_twenty_regions_for_4_by_3_image():
    assert [np.prod([len(spans) for spans in compute_square_spans(48, 64, level)]) for level in (1, 2, 3)] == [2, 6, 12]


def test_mfc_feature_follows_combination_setting():
    grid = torch.tensor([[[3.0, 0], [0, 4]], [[3, 0], [2, 2]]])  # Its maximum is (3, 4), and its sum (8, 6).

    def compute_feature(**settings):
        return compute_multi_scale_feature(grid, MfcSettings(pyramid="2", overlap="none", **settings))

    assert torch.allclose(compute_feature(), make_unit_vector(1, 1))
    assert torch.allclose(compute_feature(combination="concatenate-levels"), make_unit_vector(3, 4, 4, 3))
    regions = make_unit_vector(0.6, 0.8, 1, 0, 0, 1, 1, 0, 0.5**0.5, 0.5**0.5)
    assert torch.allclose(compute_feature(combination="concatenate-regions"), regions)


def test_mfc_weights_levels_by_equation_5():
    assert compute_pyramid_weights(2) == [1 / 2, 1 / 2]
    assert compute_pyramid_weights(4) == [1 / 8, 1 / 8, 1 / 4, 1 / 2]
    settings = MfcSettings(pyramid="3", combination="concatenate-levels", weighting=True)
    levels = compute_multi_scale_feature(make_noise(9, 9, 4).abs(), settings).view(3, 4)
    assert torch.allclose(levels.norm(dim=1), make_unit_vector(1, 1, 2))


def test_exact_whitening_gives_unit_covariance():
    rows = make_noise(500, 8) @ make_noise(8, 8) + 3
    whitened = project_rows(rows, fit_whitening(rows, 6, shrink=False))
    assert torch.allclose(whitened.T @ whitened / 500, torch.eye(6), atol=1e-3)


def test_shrunk_whitening_preserves_similar_pairs_in_small_sample():
    rows = F.normalize(make_noise(10, 512).repeat_interleave(2, 0) + 0.5 * make_noise(30, 512)[10:], dim=1)

    def compute_pair_similarity(shrink):
        whitened = project_and_normalize(rows, fit_whitening(rows, 512, shrink=shrink))
        return float((whitened[::2] * whitened[1::2]).sum(1).mean())

    assert compute_pair_similarity(False) < 0 < 0.2 < compute_pair_similarity(True)


def test_vlad_sums_residuals_per_word():
    rows, centroids = torch.tensor([[1.0, 0], [2, 4], [10, 5]]), torch.tensor([[0.0, 0], [10, 0]])
    assert torch.allclose(
        compute_vlad(rows, F.one_hot(torch.tensor([0, 0, 1])).float(), centroids), make_unit_vector(0.6, 0.8, 0, 1)
    )


def test_netvlad_starts_as_vlad_and_ignores_padding():
    rows = F.normalize(torch.eye(4, 16).repeat(50, 1) + 0.05 * make_noise(200, 16), dim=1)
    layer, view = initialize_layer(rows, 2), rows[:20]
    hard_assignments = F.one_hot(torch.cdist(view, layer["centres"]).argmin(1)).float()
    assert apply_netvlad(view, layer) @ compute_vlad(view, hard_assignments, layer["centres"]) > 0.8
    assert torch.allclose(apply_netvlad(F.pad(view, (0, 0, 0, 5)), layer), apply_netvlad(view, layer), atol=1e-6)


def test_netvlad_loss_uses_best_positive_and_all_violating_negatives():
    cosines = torch.tensor([1, 0.2, 0.8, 0.9, 0.1])  # Squared distances 0, 1.6, 0.4, 0.2, 1.8.
    vectors = torch.stack([cosines, (1 - cosines**2).sqrt()], 1)
    assert float(compute_ranking_loss(vectors[None])) == pytest.approx(0.4 + 0.1 - 0.2, abs=1e-5)


def test_flat_index_is_exact_across_chunks():
    descriptors = F.normalize(make_noise(100, 8192), dim=1).numpy()
    packed = [FlatIndex.pack_descriptor(descriptor) for descriptor in descriptors]
    index, rows = FlatIndex(100, len(packed[0]), [b"".join(packed[:7]), b"".join(packed[7:])]), np.arange(1, 100, 2)
    query = descriptors[71] + 0.5 * descriptors[3] + 2 * descriptors[4]
    top_rows, scores = index.search(query, 2, rows)
    assert top_rows.tolist() == [71, 3]
    assert scores == pytest.approx(descriptors[top_rows] @ query, abs=1e-3)
