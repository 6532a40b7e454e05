import itertools

import numpy as np
import pytest

from tiercel.meshes import arrays


@pytest.fixture
def cube():
    """Makes the points and the tetrahedra of a cube of side `n`, numbered at random unless `shuffle` is off."""

    def make(n, shuffle=True):
        rng = np.random.default_rng(n)
        mix = rng.permutation if shuffle else np.asarray
        number = mix(np.arange((n + 1) ** 3)).reshape((n + 1,) * 3)
        paths = [np.cumsum([(0, 0, 0), *axes], axis=0) for axes in itertools.permutations(np.eye(3, dtype=int))]
        corners = [[number[i : i + n, j : j + n, k : k + n].ravel() for i, j, k in path] for path in paths]
        points = np.indices(number.shape).reshape(3, -1).T[np.argsort(number.ravel())]
        return points.astype(float), mix(np.transpose(corners, (2, 0, 1)).reshape(-1, 4))

    return make


@pytest.fixture
def always_renumber(monkeypatch):
    """Small meshes are then laid out as large, scattered ones are."""
    monkeypatch.setattr(arrays, "_PATCH_SIZE", 4)
    monkeypatch.setattr(arrays, "_SAMPLED_PATCHES", 1)
    monkeypatch.setattr(arrays, "_WORTH_RENUMBERING", 0)
