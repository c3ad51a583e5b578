"""A trained DIN and DRN, tied to the model that they were trained for."""

import copy
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import nn

from fitgym.common.arrays import Floats
from fitgym.common.storage import Arrays, PathLike, fingerprint, read_archive, write_archive
from fitgym.networks import modules
from fitgym.networks.inputs import Scaling, residual_inputs
from fitgym.networks.recipe import Recipe
from fitgym.solvers.fitting.basis import Basis
from fitgym.solvers.fitting.model import CurveModel

FORMAT_VERSION = 1
_KIND = "fitgym networks"


@dataclass(frozen=True, eq=False, repr=False)
class Networks:
    """A trained DIN and DRN. Get them from `for_model`, `train` or `Networks.load`.

    Attributes:
        model_spec: The test or function and the prior that they were trained for, as JSON data.
        recipe: How they were trained.
        vectors: The basic shapes (samples, size) in which they read a curve.
        scaling: How a curve's coefficients in those shapes become their inputs.
        modules: The torch modules, "din" and "drn".
        scores: Their errors on the test curves, and the seconds that training took.
    """

    model_spec: dict[str, Any]
    recipe: Recipe
    vectors: Floats
    scaling: Scaling
    modules: nn.ModuleDict
    scores: dict[str, float]

    def __repr__(self) -> str:
        return f"Networks({self.recipe})"

    def check_trained_for(self, model: CurveModel) -> None:
        """Raise ValueError unless they were trained for this model.

        Args:
            model: A test or function, with its prior.
        """
        for part, spec in model.spec().items():
            if fingerprint(spec) != fingerprint(self.model_spec.get(part)):
                raise ValueError(f"these networks were trained for another {part}, and cannot serve {model!r}")

    def lent_to(self, basis: Basis, own_model: CurveModel, params: Floats, noise: float) -> Networks:
        """These networks for another test under the same prior, with no training.

        A linear map converts that test's curves into those of the test that the networks know.

        Args:
            basis: The basic shapes of the other test.
            own_model: The model that they were trained for.
            params: The parameters (N, k) of the curves that the map is fitted to.
            noise: That of each coefficient, as a share of the curve's length.
        """
        self.check_trained_for(own_model)
        coefficients = basis.codes(params)
        sizes = np.linalg.norm(coefficients, axis=1, keepdims=True)
        shapes = coefficients / sizes
        own = own_model.response(params) @ self.vectors / sizes
        gram = shapes.T @ shapes + len(shapes) * noise**2 * np.eye(shapes.shape[1])
        gain = np.median(np.linalg.norm(own, axis=1))
        dimensions = np.array([self.scaling.dimensions[0], basis.spare_dimensions / gain**2])
        return replace(
            self,
            model_spec=basis.model.spec(),
            vectors=basis.vectors @ np.linalg.solve(gram, shapes.T @ own),
            scaling=replace(self.scaling, dimensions=dimensions),
        )

    def guess(self, coefficients: Floats, residual_ss: Floats) -> Floats:
        """The DIN's estimates (N, k), as shares of the prior's ranges.

        Args:
            coefficients: The curves' coefficients (N, size) in `vectors`.
            residual_ss: The sum of squares (N,) that those leave out.
        """
        return self._run("din", self.scaling.curve_inputs(coefficients, residual_ss))

    def belief(self, coefficients: Floats, residual_ss: Floats) -> Floats:
        """Where the DRN places the truth, as shares of the prior's ranges, and then its doubt: (N, k + 1).

        Args:
            coefficients: The curves' coefficients (N, size) in `vectors`.
            residual_ss: The sum of squares (N,) that those leave out.
        """
        return self._run("drn", self.scaling.curve_inputs(coefficients, residual_ss))

    def printed_rewards(self, residuals: Floats, residual_ss: Floats, total_ss: Floats) -> Floats:
        """The reward (N, 2**k) of each step of 1%, from a DRN of the printed form.

        Args:
            residuals: Their coefficients (N, size) in `vectors`.
            residual_ss: The sum of squares (N,) that those leave out.
            total_ss: The measured curves' sums of squares (N,).
        """
        return self._run("drn", residual_inputs(residuals, residual_ss, total_ss))

    def _run(self, name: str, inputs: torch.Tensor) -> Floats:
        with torch.inference_mode():
            return np.asarray(self._precise[name](inputs.double()).numpy())

    @cached_property
    def _precise(self) -> nn.ModuleDict:
        # In float32, a curve's result would depend on the size of the batch around it.
        return copy.deepcopy(self.modules).double()

    def pack(self) -> tuple[dict[str, Any], Arrays]:
        """Everything, as JSON data and named arrays."""
        weights = {name: tensor.numpy() for name, tensor in self.modules.state_dict().items()}
        metadata = {"model": self.model_spec, "recipe": asdict(self.recipe), "scores": self.scores}
        return metadata, weights | asdict(self.scaling) | {"vectors": self.vectors}

    @classmethod
    def unpack(cls, metadata: dict[str, Any], arrays: Arrays) -> Networks:
        """The inverse of `pack`.

        Args:
            metadata: Its JSON data.
            arrays: Its arrays, by name.
        """
        recipe = Recipe(**metadata["recipe"])
        loaded = modules.build(recipe, len(metadata["model"]["prior"]), arrays["vectors"].shape[1])
        loaded.load_state_dict({name: torch.tensor(arrays[name]) for name in loaded.state_dict()})
        scaling = Scaling(*(arrays[field.name] for field in fields(Scaling)))
        return cls(metadata["model"], recipe, arrays["vectors"], scaling, loaded, metadata["scores"])

    def save(self, path: PathLike) -> None:
        """Write one file, which holds no pickle.

        Args:
            path: The file to write, by custom with the suffix `.safetensors`.
        """
        write_archive(path, _KIND, FORMAT_VERSION, *self.pack())

    @classmethod
    def load(cls, path: PathLike) -> Networks:
        """Read saved networks.

        Args:
            path: The file that `save` wrote.
        """
        return cls.unpack(*read_archive(path, _KIND, FORMAT_VERSION))
