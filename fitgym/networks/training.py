"""Training the DIN and the DRN together, on simulated curves."""

import copy
import math
import time
from collections.abc import Callable

import numpy as np
import torch

from fitgym.common.progress import progress_bar
from fitgym.networks import modules
from fitgym.networks.inputs import Scaling
from fitgym.networks.losses import Objective
from fitgym.networks.recipe import Recipe
from fitgym.networks.samples import SimulatedCurves, noisy_splits, simulate
from fitgym.networks.threads import one_thread
from fitgym.networks.trained import Networks
from fitgym.solvers.fitting.basis import Basis
from fitgym.solvers.fitting.model import CurveModel

_BATCH = 512
_EVALUATION_BATCH = 10_000
_LOOKS = 20
_PEAK_LEARNING_RATE = 2e-2
_SIMULATION_SHARE = 0.15  # Of the progress bar.


Watcher = Callable[[Networks, int, int], None]
"""Takes the networks so far, with their scores on validation curves, and the training curves read out of how many."""


def train(model: CurveModel, recipe: Recipe | None = None, watch: Watcher | None = None) -> Networks:
    """Train new networks. Each keeps the weights of the epoch that did best on the validation curves.

    Args:
        model: What they learn from, such as `kvfd.Model("relaxation", kvfd.PAPER_PRIOR)`.
        recipe: How much, and in what form.
        watch: Called now and then as `watch(networks, curves_read, total)`, in place of a progress bar.
    """
    start = time.perf_counter()
    recipe = recipe or Recipe()
    rng = np.random.default_rng(recipe.seed)
    with (
        one_thread(),
        torch.inference_mode(False),
        torch.enable_grad(),
        progress_bar("Training the DIN and the DRN for this model", 1.0, math.inf if watch else 0) as advance,
    ):
        basis = Basis.of(model)
        clean = simulate(basis, recipe.samples, rng, lambda share: advance(share * _SIMULATION_SHARE))
        scaling = Scaling.of(clean.coefficients, len(model.x), basis.spare_dimensions)
        training, validation, test = noisy_splits(basis, clean, recipe.samples, rng)
        objective = Objective(basis, recipe, modules.build(recipe, len(model.prior), basis.size))
        inputs = scaling.curve_inputs(training.coefficients, training.residual_ss)
        batches = len(training) // _BATCH
        optimiser = torch.optim.Adam(objective.modules.parameters(), betas=(0.9, 0.99), fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimiser, _PEAK_LEARNING_RATE, recipe.epochs * batches + 1, pct_start=0.1, cycle_momentum=False
        )
        best = copy.deepcopy(objective.modules)
        lowest = {"din": math.inf, "drn": math.inf}
        steps = recipe.epochs * batches
        for epoch in range(recipe.epochs):
            order = rng.permutation(len(training))[: batches * _BATCH].reshape(batches, -1)
            for step, rows in enumerate(order, epoch * batches):
                if watch and step % math.ceil(steps / _LOOKS) == 0:
                    scores = _score(objective, scaling, validation[:_EVALUATION_BATCH])
                    so_far = copy.deepcopy(objective.modules)
                    networks = Networks(model.spec(), recipe, basis.vectors, scaling, so_far, scores)
                    watch(networks, step * _BATCH, steps * _BATCH)
                figures = objective.evaluate(training[rows], inputs[rows], rng)
                optimiser.zero_grad()
                torch.autograd.backward([figures["din_loss"], figures["drn_loss"]])
                optimiser.step()
                schedule.step()
                advance((1 - _SIMULATION_SHARE) / steps)
            scores = _score(objective, scaling, validation)
            for name, module in objective.modules.items():
                if scores[f"{name}_loss"] < lowest[name]:
                    lowest[name] = scores[f"{name}_loss"]
                    best[name].load_state_dict(module.state_dict())
        scores = _score(Objective(basis, recipe, best), scaling, test)
    scores |= {"curves_read": steps * _BATCH, "training_seconds": time.perf_counter() - start}
    return Networks(model.spec(), recipe, basis.vectors, scaling, best, scores)


def _score(objective: Objective, scaling: Scaling, samples: SimulatedCurves) -> dict[str, float]:
    rng = np.random.default_rng(objective.recipe.seed + 1)  # The same states for every epoch.
    parts = np.array_split(np.arange(len(samples)), math.ceil(len(samples) / _EVALUATION_BATCH))
    with torch.no_grad():
        figures = [
            objective.evaluate(batch, scaling.curve_inputs(batch.coefficients, batch.residual_ss), rng)
            for batch in map(samples.__getitem__, parts)
        ]
    return {name: float(np.mean([part[name].item() for part in figures])) for name in figures[0]}
