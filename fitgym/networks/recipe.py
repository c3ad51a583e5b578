"""How networks are built and trained."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from fitgym.common.arrays import check_choice, check_count


@dataclass(frozen=True)
class Recipe:
    """How to train the DIN and the DRN. The defaults are what works best, and "printed" is the DQMP paper's choice.

    Args:
        samples: How many curves to simulate. They are split 80/10/10 into training, validation and test sets.
        epochs: Passes over the training set.
        width: Units in each LSTM layer.
        din_loss: "euclidean" for the squared distance to the truth, with each parameter as a share of its range.
            "printed" for the paper's relative error, equation 7.
        drn_form: "belief" for a network that reads the measured curve once, and can then score any candidate.
            "printed" for the paper's, which reads the residual and scores each step of 1%.
        drn_loss: "advantage" for squared errors of the mean reward and of the differences between actions. "printed"
            for the paper's absolute error, equation 6.
        seed: Seeds the simulation and the first weights.
    """

    samples: int = 1_000_000
    epochs: int = 3
    width: int = 32
    din_loss: Literal["euclidean", "printed"] = "euclidean"
    drn_form: Literal["belief", "printed"] = "belief"
    drn_loss: Literal["advantage", "printed"] = "advantage"
    seed: int = 0

    def __post_init__(self) -> None:
        check_count("samples", self.samples, 1000, 50_000_000)
        check_count("epochs", self.epochs)
        check_count("width", self.width, 1, 2048)
        check_count("seed", self.seed, 0)
        check_choice("din_loss", self.din_loss, ("euclidean", "printed"))
        check_choice("drn_form", self.drn_form, ("belief", "printed"))
        check_choice("drn_loss", self.drn_loss, ("advantage", "printed"))

    def as_setting(self) -> dict[str, Any]:
        """The recipe as JSON data, which envs and agents take in its place."""
        return asdict(self)
