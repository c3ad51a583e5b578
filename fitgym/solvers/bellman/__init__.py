"""Solvers of the Bellman equation: AQP, and exact ones to measure it by."""

from fitgym.common.errors import SolveError
from fitgym.solvers.bellman.dynamics import Dynamics, Outcomes, Simulator
from fitgym.solvers.bellman.exact import Optimum, evaluate, optimise, reach
from fitgym.solvers.bellman.mdp import FiniteMDP

__all__ = ["Dynamics", "FiniteMDP", "Optimum", "Outcomes", "Simulator", "SolveError", "evaluate", "optimise", "reach"]
