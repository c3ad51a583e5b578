"""The model that a saved agent was made for."""

from typing import Any

from fitgym import kvfd
from fitgym.common.priors import Prior
from fitgym.envs.fitting.examples import EXAMPLES, find_function
from fitgym.solvers.fitting.function import Function
from fitgym.solvers.fitting.function_model import FunctionModel
from fitgym.solvers.fitting.model import CurveModel


def model_from_spec(spec: dict[str, Any], function: Function | str | None) -> CurveModel:
    """A file holds no code and names none to run, so only an example's function need not be given again."""
    if "test" in spec:
        return kvfd.Model.from_spec(spec)
    function = function or EXAMPLES[spec["name"]].function if spec["name"] in EXAMPLES else function
    if function is None:
        raise ValueError("this agent fits your own function; pass it again, as load(path, function=f)")
    function = find_function(function) if isinstance(function, str) else function
    model = FunctionModel(function, spec["x"], Prior.from_spec(spec["prior"]), spec["name"])
    model.check_computes_as(spec)
    return model
