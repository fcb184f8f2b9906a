import numpy as np
import pytest
import torch

from core.search.binary_index import BinaryIndex


@pytest.fixture(scope="module")
def dataset():
    """Return descriptors with empty words, their packed bytes, and noisy queries for the first twenty."""
    rng = np.random.default_rng(0)
    descriptors = rng.standard_normal((3000, 128, 64), np.float32) * (rng.random((3000, 128, 1)) < 0.6)
    queries = (descriptors[:20] + 5 * rng.standard_normal((20, 128, 64), np.float32)) / 400
    return descriptors, [b"".join(map(BinaryIndex.pack_descriptor, descriptors))], queries


def test_similarity_is_cosine_with_sign_vector(dataset):
    descriptors, chunks, queries = dataset
    signs = (np.where(descriptors > 0, 1, -1) * descriptors.any(2, keepdims=True)).reshape(3000, -1)
    expected = signs @ queries[0].ravel() / np.linalg.norm(signs, axis=1)
    assert BinaryIndex(3000, 1024, chunks).compute_similarities(queries[0], np.arange(3000)) == pytest.approx(
        expected, abs=1e-5
    )


def test_prefiltered_search_finds_match_within_given_rows(dataset):
    _, chunks, queries = dataset
    index = BinaryIndex(3000, 1024, chunks)
    for row, query in enumerate(queries):
        assert index.search(query, 5, np.arange(3000))[0][0] == row
        assert index.search(query, 5, np.arange(500, 3000))[0].min() >= 500


def test_gpu_search_equals_exact_search(dataset, device_config):
    _, chunks, queries = dataset
    index, rows = BinaryIndex(3000, 1024, chunks), np.arange(100, 3000)
    index.use_device(torch.device(device_config.device))
    expected_rows = rows[np.argsort(-index.compute_similarities(queries[0], rows))[:200]]
    actual_rows, scores = index.search(queries[0], 200, rows)
    assert actual_rows.tolist() == expected_rows.tolist()
    assert np.allclose(scores, index.compute_similarities(queries[0], expected_rows), atol=1e-5)
