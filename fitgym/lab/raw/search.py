"""DQMP on a raw curve. No networks are trained: the shipped ones are lent to each measured history."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from fitgym import kvfd
from fitgym.agents import DQMP
from fitgym.common.arrays import Floats
from fitgym.envs.fitting.search import Problem
from fitgym.lab.raw.joint import ODDS, PRIOR, Fitted
from fitgym.networks import for_model
from fitgym.solvers.fitting.basis import Basis
from fitgym.solvers.fitting.ridge import Target

_SURVEY = PRIOR.sample(192, 0) ** [0, 1, 1]  # At a modulus of 1.


class _Projected:
    """The model in units of the noise, less all that the background or a shift of the surface could explain."""

    prior, labels, cost = PRIOR, ("time (s)", "force / noise"), 100.0
    code_limit, one_signed = 16, False

    def __init__(self, fitted: Fitted) -> None:
        self.x, self._ridge, self._point = fitted.prepared.time, fitted.ridge, fitted.solution.point
        target = fitted.ridge.target
        columns = np.vstack([fitted.prepared.background, fitted.ridge.tangents(fitted.solution)[3:]])
        directions = Target(target.data, 1 / target.weights, columns).directions
        _, explained, self._axes = np.linalg.svd(directions, full_matrices=False)
        self._removed = 1 - np.sqrt(np.maximum(1 - explained**2, 0))

    def project(self, curves: Floats) -> Floats:
        weighted = curves * self._ridge.target.weights
        return np.asarray(weighted - (weighted @ self._axes.T * self._removed) @ self._axes)

    def points(self, params: Floats) -> Floats:
        return np.column_stack([ODDS.share(np.log(params[:, 2])), params[:, 1], np.full(len(params), self._point[2])])

    def response(self, params: Floats) -> Floats:
        return self.project(params[:, :1] * self._ridge.shapes(self.points(params)))

    def theta(self, params: Floats) -> Floats:
        return params

    def params(self, theta: Floats) -> Floats:
        return theta

    def spec(self) -> dict[str, Any]:
        return {"test": "a measured history", "prior": self.prior.spec()}


@cache
def _lender(unloads: bool) -> kvfd.Model:
    return kvfd.Model("load-unload" if unloads else "relaxation", PRIOR)


def search(fitted: Fitted, global_weight: float) -> tuple[Fitted, bool]:
    """DQMP's fit from the DIN's start, and whether it converged. `fitted` gives the noise and the surface's range."""
    model, lender = _Projected(fitted), _lender(fitted.prepared.kind == "load-unload")
    basis, curve = Basis.of(model), model.project(fitted.prepared.force)
    networks = for_model(lender).lent_to(basis, lender, _SURVEY, noise=1 / float(np.linalg.norm(curve)))
    found = DQMP(Problem(basis, "whitened", None, 0.0), global_weight, networks).fit(curve)
    placed = fitted.ridge.descend(model.points(found.theta[None])[0], fixed=2)
    return replace(fitted, solution=replace(placed, amplitude=float(found.theta[0]))), bool(found.converged)
