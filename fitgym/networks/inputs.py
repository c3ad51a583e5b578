"""Curves and residuals, scaled for a network."""

from dataclasses import dataclass

import numpy as np
import torch

from fitgym.common.arrays import Floats
from fitgym.solvers.fitting.basis import squared_norm

NOISE_RANGE = (1e-5, 3.0)  # The noise levels of training, over the RMS of the curve.
CONTEXT_SIZE = 2


@dataclass(frozen=True)
class Scaling:
    """The statistics of clean curves under the prior."""

    shape_mean: Floats
    shape_spread: Floats
    log_size_range: Floats
    dimensions: Floats
    """The samples in a curve, and how many of its dimensions lie outside the basis."""

    @classmethod
    def of(cls, clean_codes: Floats, samples: int, spare_dimensions: int) -> Scaling:
        sizes = np.sqrt(squared_norm(clean_codes) + 1e-250)
        shapes = clean_codes / sizes[:, None]
        log_size_range = np.log([sizes.min(), sizes.max()])
        return cls(
            shapes.mean(axis=0), shapes.std(axis=0), log_size_range, np.array([samples, spare_dimensions], float)
        )

    def curve_inputs(self, coefficients: Floats, residual_ss: Floats) -> torch.Tensor:
        """Inputs (N, basis size + CONTEXT_SIZE): each curve's shape, then its size and its noise level."""
        samples, spare = self.dimensions
        sizes = np.sqrt(squared_norm(coefficients) + 1e-250)[:, None]
        # Cleaner curves than any in training are read as the cleanest of those.
        level = np.maximum(np.sqrt(residual_ss[:, None] * samples / spare) / sizes, NOISE_RANGE[0])
        # Wiener's weights fade out the directions that hold more noise than signal.
        weights = self.shape_spread / (self.shape_spread**2 + level**2 / samples)
        low, high = self.log_size_range
        return _tensor(
            np.arcsinh((coefficients / sizes - self.shape_mean) * weights),
            np.clip((np.log(sizes) - low) / (high - low + 1e-12) * 6 - 3, -4, 4),
            np.log(level) / 4 + 1,
        )


def residual_inputs(residuals: Floats, residual_ss: Floats, total_ss: Floats) -> torch.Tensor:
    """Inputs (N, basis size + CONTEXT_SIZE): each residual's shape, then its relative size and its noise."""
    misfit = (squared_norm(residuals) + residual_ss + 1e-24 * total_ss)[:, None]
    return _tensor(
        np.arcsinh(30 * residuals / np.sqrt(misfit)) / 2,
        np.log(misfit / total_ss[:, None]) / 8,
        residual_ss[:, None] / misfit,
    )


def _tensor(*columns: Floats) -> torch.Tensor:
    return torch.from_numpy(np.concatenate(columns, axis=1, dtype=np.float32))
