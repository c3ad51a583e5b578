"""Models and results as JSON data and arrays."""

from dataclasses import asdict, fields
from typing import Any

from scipy import sparse

from fitgym.agents.aqp.counting import CountedModel
from fitgym.agents.aqp.regression import RegressionModel
from fitgym.agents.q_learning.discretisers import cells_from_spec
from fitgym.common.storage import Arrays
from fitgym.envs.control.cart import Cart
from fitgym.envs.control.grid import Grid
from fitgym.envs.control.maze import Maze
from fitgym.envs.fitting.curves import WhiteNoise
from fitgym.envs.fitting.dynamics import FitDynamics
from fitgym.envs.fitting.search import Problem
from fitgym.envs.fitting.stored_models import model_from_spec
from fitgym.envs.models import Acrobot
from fitgym.solvers.bellman import Dynamics, FiniteMDP, aqp
from fitgym.solvers.fitting.basis import Basis
from fitgym.solvers.fitting.function import Function

Data = dict[str, Any]
_PLAIN_MODELS: dict[str, type[Grid | Cart]] = {"maze": Maze, "grid": Grid, "cart": Cart}  # A maze is a grid too.


def pack_model(model: Dynamics) -> tuple[Data, Arrays]:
    if isinstance(model, RegressionModel):
        return {"kind": "regression"}, {f"model {name}": array for name, array in vars(model).items()}
    if isinstance(model, CountedModel):
        return {"kind": "counts", "cells": model.cells.spec()}, pack_model(model.mdp)[1] | {"visited": model.visited}
    if isinstance(model, FiniteMDP):
        matrix = model.transitions
        arrays = {"chances": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr, "rewards": model.rewards}
        return {"kind": "table"}, arrays
    if isinstance(model, Grid | Cart):
        kind = next(name for name, each in _PLAIN_MODELS.items() if isinstance(model, each))
        return {"kind": kind, "settings": model.spec()}, {}
    if isinstance(model, FitDynamics):
        problem = model.problem
        networks, arrays = problem.networks.pack() if problem.networks else (None, {})
        data = {"kind": "fit", "model": problem.model.spec(), "steps": problem.steps, "weight": problem.global_weight}
        return data | {"reward": model.reward, "noise": asdict(model.noise), "networks": networks}, arrays
    return {"kind": "acrobot" if isinstance(model, Acrobot) else "own"}, {}


def unpack_model(data: Data, arrays: Arrays, function: Function | str | None) -> Dynamics | None:
    """None for a model that was the user's own code."""
    match data["kind"]:
        case "regression":
            return RegressionModel(**{field.name: arrays[f"model {field.name}"] for field in fields(RegressionModel)})
        case "counts":
            return CountedModel(cells_from_spec(data["cells"], None), arrays["visited"], _unpack_table(arrays))
        case "table":
            return _unpack_table(arrays)
        case "maze" | "grid" | "cart":
            return _PLAIN_MODELS[data["kind"]](**data["settings"])
        case "acrobot":
            return Acrobot()
        case "fit":
            from fitgym.networks import Networks  # Importing it loads torch.

            networks = data["networks"] and Networks.unpack(data["networks"], arrays)
            problem = Problem(
                Basis.of(model_from_spec(data["model"], function)), data["steps"], networks, data["weight"]
            )
            return FitDynamics(problem, data["reward"], WhiteNoise(**data["noise"]))
    return None


def _unpack_table(arrays: Arrays) -> FiniteMDP:
    shape = (arrays["rewards"].size, len(arrays["rewards"]))
    matrix = sparse.csr_array((arrays["chances"], arrays["indices"], arrays["indptr"]), shape)
    matrix.check_format()
    return FiniteMDP(matrix, arrays["rewards"])


def pack_result(result: aqp.Result) -> tuple[Data, Arrays]:
    data = asdict(result)
    return data, {f"round {number}": each.pop("weights") for number, each in enumerate(data["rounds"])}


def unpack_result(data: Data, arrays: Arrays) -> aqp.Result:
    rounds = tuple(aqp.Round(arrays[f"round {number}"], **each) for number, each in enumerate(data["rounds"]))
    return aqp.Result(data["status"], rounds, data["best"], data["seconds"])
