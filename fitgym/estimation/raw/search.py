"""DQMP on a raw curve. It needs no training: the curve is converted to a standard test that shipped networks know."""

from functools import cache
from typing import Any

import numpy as np

from fitgym import kvfd
from fitgym.agents import DQMP
from fitgym.common.arrays import Floats
from fitgym.envs.fitting.search import Problem
from fitgym.estimation.raw.joint import Fit
from fitgym.estimation.raw.linearised import expand
from fitgym.networks import for_model
from fitgym.solvers.fitting.basis import Basis

_SURVEYED_MATERIALS = 192


class _Projected:
    """The model in units of the noise, less all that the background or a shift of the contact could explain."""

    labels = ("block", "force / noise")
    cost = 100.0
    code_limit = 16
    one_signed = False
    has_twins = False
    series = None

    def __init__(self, fit: Fit) -> None:
        model = expand(fit)
        self._material = fit.measurement.material
        self._rates = fit.measurement.rates
        self.prior = self._material.prior
        self.x = np.arange(float(len(model.residuals)))
        self._modes, self._contact = np.split(model.tangents, [len(self._rates)])
        self._to_shift = np.linalg.pinv(self._contact)
        self._unprojected = model.residuals + model.spectrum @ self._modes
        self.curve = self._projected(self._unprojected)

    def _projected(self, curves: Floats) -> Floats:
        return np.asarray(curves - curves @ self._to_shift @ self._contact)

    def contact_shift(self, params: Floats) -> Floats:
        left = self._unprojected - self._material.spectrum(params, self._rates) @ self._modes
        return np.asarray(left @ self._to_shift)

    def response(self, params: Floats) -> Floats:
        return self._projected(self._material.spectrum(params, self._rates) @ self._modes)

    def theta(self, params: Floats) -> Floats:
        return params

    def params(self, theta: Floats) -> Floats:
        return theta

    def spec(self) -> dict[str, Any]:
        return {"test": "a measured history", "prior": self.prior.spec()}


@cache
def _lender(unloads: bool, prior: kvfd.Prior) -> kvfd.Model:
    return kvfd.Model("load-unload" if unloads else "relaxation", prior)


def search(fit: Fit, global_weight: float) -> tuple[Floats, bool]:
    """DQMP's point from the DIN's start, and whether it converged."""
    projected = _Projected(fit)
    lender = _lender(fit.blocks.kind == "load-unload", projected.prior)
    basis = Basis.of(projected)
    survey = projected.prior.sample(_SURVEYED_MATERIALS, 0)
    survey[:, 0] = 1
    networks = for_model(lender).lent_to(basis, lender, survey, noise=1 / float(np.linalg.norm(projected.curve)))
    found = DQMP(Problem(basis, "whitened", None, 0.0), global_weight, networks).fit(projected.curve)
    params = found.theta[None]
    shift = projected.contact_shift(params)
    return np.append(params, fit.point[3 : 3 + shift.size] + shift), bool(found.converged)
