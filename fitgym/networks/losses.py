"""What the DIN and the DRN are trained to minimise."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from fitgym.common.arrays import Floats
from fitgym.networks.inputs import residual_inputs
from fitgym.networks.recipe import Recipe
from fitgym.networks.samples import SimulatedCurves
from fitgym.solvers.fitting.basis import Basis, squared_norm
from fitgym.solvers.fitting.model import CurveModel
from fitgym.solvers.fitting.moves import percent_move, sign_patterns
from fitgym.solvers.fitting.rewards import closeness, curve_score, global_reward

_PRINTED_WEIGHTS = (0.09, 0.9, 0.01)  # Equation 7's, for E0, alpha and tau.
_ADVANTAGE_WEIGHT = 0.005
_MOST_MOVES = 8


@dataclass(frozen=True)
class Objective:
    basis: Basis
    recipe: Recipe
    modules: nn.ModuleDict

    def evaluate(
        self, batch: SimulatedCurves, inputs: torch.Tensor, rng: np.random.Generator
    ) -> dict[str, torch.Tensor]:
        """Both losses on `batch`, and the figures that describe how good the networks are."""
        guesses = self.modules["din"](inputs)
        truth = _tensor(batch.truth)
        predicted, true = self._rewards(batch, inputs, self._states(guesses.detach().numpy(), rng), rng)
        squared_error = ((guesses - truth) ** 2).mean()
        best = (predicted.argmax(dim=1) == true.argmax(dim=1)).float()
        printed = self.recipe.din_loss == "printed"
        return {
            "din_loss": _printed_din_loss(self.basis.model, guesses, batch.truth) if printed else squared_error,
            "drn_loss": self._drn_loss(predicted, true),
            "din_squared_error": squared_error,
            "drn_mean_error": (predicted - true).abs().mean(),
            "drn_best_action_at_start": best[0::2].mean(),
            "drn_best_action_late": best[1::2].mean(),
        }

    def _states(self, guesses: Floats, rng: np.random.Generator) -> Floats:
        """Points in the unit box: by turns anywhere, as at a random start, and near the DIN's guess, as later.

        Neither depends on the truth, which would teach the DRN that it is always close.
        """
        states = rng.random(guesses.shape)
        near = guesses[1::2]
        distances = 10 ** rng.uniform(-2, -0.5, (len(near), 1))
        states[1::2] = np.clip(near + distances * rng.standard_normal(near.shape), 0, 1)
        return states

    def _rewards(
        self, batch: SimulatedCurves, inputs: torch.Tensor, states: Floats, rng: np.random.Generator
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The predicted and the true reward (N, moves) of 1% moves from `states`."""
        prior = self.basis.model.prior
        params = prior.from_unit(states)
        signs = sign_patterns(len(prior))
        if self.recipe.drn_form == "belief" and len(signs) > _MOST_MOVES:  # Such a DRN scores any move alike.
            signs = signs[rng.choice(len(signs), _MOST_MOVES, replace=False)]
        moved = percent_move(prior, params[:, None], signs)
        points = prior.to_unit(moved)
        hidden = closeness(points - batch.truth[:, None])
        if self.recipe.drn_form == "belief":
            belief = self.modules["drn"](inputs)
            return closeness(_tensor(points) - belief[:, None, :-1], belief[:, -1:]), _tensor(hidden)
        total_ss = squared_norm(batch.coefficients) + batch.residual_ss
        misfit = squared_norm(self.basis.codes(moved) - batch.coefficients[:, None]) + batch.residual_ss[:, None]
        true = global_reward(hidden, np.maximum(curve_score(misfit, total_ss[:, None]), 0))
        residuals = residual_inputs(self.basis.codes(params) - batch.coefficients, batch.residual_ss, total_ss)
        return self.modules["drn"](residuals), _tensor(true)

    def _drn_loss(self, predicted: torch.Tensor, true: torch.Tensor) -> torch.Tensor:
        errors = predicted - true
        if self.recipe.drn_loss == "printed":
            return errors.abs().sum(dim=1).mean()
        # Actions differ by a hundredth of the error in their mean, so their differences get a loss of their own.
        shared = errors.mean(dim=1, keepdim=True)
        return (shared**2).mean() + _ADVANTAGE_WEIGHT * ((errors - shared) ** 2).mean() / true.var(dim=1).mean()


def _printed_din_loss(model: CurveModel, guesses: torch.Tensor, truth: Floats) -> torch.Tensor:
    """Equation 7. The model is not written in torch, so the gradient comes from finite differences."""
    true_params = model.prior.from_unit(truth)
    true_curves = model.response(true_params)
    k = truth.shape[1]
    weights = np.array(_PRINTED_WEIGHTS) if k == len(_PRINTED_WEIGHTS) else np.full(k, 1 / k)

    def loss(unit: Floats) -> Floats:
        params = model.prior.from_unit(unit)
        curve_error = np.abs(model.response(params) - true_curves).mean(axis=1) / np.abs(true_curves).max(axis=1)
        total: Floats = np.abs(params / true_params - 1) @ weights + curve_error
        return total

    unit = guesses.detach().numpy().astype(np.float64)
    value = loss(unit)
    step = np.where(unit < 0.5, 1e-6, -1e-6)
    slope = np.stack([loss(unit + step * axis) - value for axis in np.eye(k)], axis=1) / step
    return (_tensor(value) + ((guesses - guesses.detach()) * _tensor(slope)).sum(dim=1)).mean()


def _tensor(array: Floats) -> torch.Tensor:
    return torch.from_numpy(array.astype(np.float32))
