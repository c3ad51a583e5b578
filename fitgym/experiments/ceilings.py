"""The best score that any agent can expect on a task's episodes."""

import numpy as np

from fitgym.common.arrays import Ints
from fitgym.envs.control.grid import Grid
from fitgym.envs.measures import measure_of
from fitgym.experiments.evaluation import batches_of
from fitgym.experiments.playing import FIRST_SEEDS
from fitgym.experiments.tasks import Task


def ceiling(task: Task, episodes: int, split: str = "test") -> float | None:
    """In the task's measure, or None if it declares no ceiling."""
    envs = task.make_vec(episodes, capped=True)
    measure = measure_of(envs)
    if measure.ceiling is None:
        return None
    if measure.name == "share_of_optimum":
        return 1.0
    _, info = envs.reset(seed=FIRST_SEEDS[split])
    batches = batches_of(envs)
    if measure.ceiling == "optimal policy":
        return _optimal_return(batches[0].grid, np.concatenate([each.states for each in batches]), task.step_limit)

    from fitgym.estimation.fitting import fit  # Importing it loads xarray.

    # The posterior mean has the least expected squared error of any estimate from the curve.
    model = batches[0].model
    fitted = fit(model.test, np.concatenate([each.curves for each in batches]), prior=model.prior)
    theta = np.column_stack([fitted[name] for name in ("E0", "alpha", "tau")])
    if not (model.searches_theta and np.isfinite(theta).all()):
        return None
    return float(model.prior.box_error(theta, info["true_theta"]))


def _optimal_return(grid: Grid, starts: Ints, steps: int) -> float:
    """By backward induction over the time limit."""
    mdp = grid.mdp()
    values = np.zeros(mdp.count)
    for _ in range(steps):
        values = np.maximum.reduce(list(mdp.action_values(values, 1.0).T))
    return float(values[np.searchsorted(grid.states()[:, 0], starts[:, 0])].mean())
