"""Features for a linear value function."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import eigsh

from fitgym.common.arrays import Floats

_WEAKEST = 1e-6  # Of the strongest direction.


@dataclass(frozen=True)
class Sigmoids:
    """Equation 9's random hidden layer, `sigmoid(inputs @ weights + biases)`, centred on zero."""

    weights: Floats
    biases: Floats

    @classmethod
    def anchored(cls, anchors: Floats, scales: Floats, rng: np.random.Generator) -> Sigmoids:
        """One sigmoid that crosses over at each of `anchors` (m, d), with weights of deviation `scales` (d,)."""
        weights = scales * rng.standard_normal(anchors.shape)
        return cls(np.ascontiguousarray(weights.T), -np.vecdot(weights, anchors))

    def __call__(self, inputs: Floats) -> Floats:
        activations = inputs @ (self.weights / 2)
        activations += self.biases / 2
        return np.tanh(activations, out=activations)


def laplacian_features(graph: sparse.csr_array, count: int, rng: np.random.Generator) -> Floats:
    """The `count` smoothest eigenvectors (S, count) of a graph's Laplacian. They bend around walls."""
    links = sparse.csr_array(((graph + graph.T) > 0).astype(np.float64))
    laplacian = sparse.diags_array(links.sum(axis=1)) - links
    size = graph.shape[0]
    if 8 * count >= size:
        return np.linalg.eigh(laplacian.toarray())[1][:, :count]
    vectors: Floats = eigsh(laplacian.tocsc(), count, sigma=-1e-6, v0=rng.random(size), tol=1e-6)[1]
    return vectors


def whitening(features: Floats) -> Floats:
    """The map (k, rank) after which `features` (N, k) are uncorrelated, each with a mean square of 1."""
    # Squaring costs half the digits, which leaves enough for the directions that are kept.
    powers, directions = linalg.eigh(features.T @ features / len(features))
    if not powers[-1] > 0:
        raise ValueError("the features are zero in every sampled state")
    kept = powers > _WEAKEST**2 * powers[-1]
    transform: Floats = directions[:, kept] / np.sqrt(powers[kept])
    return transform
