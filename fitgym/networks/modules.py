"""The DIN and the DRN."""

import torch
from torch import nn

from fitgym.networks.inputs import CONTEXT_SIZE
from fitgym.networks.recipe import Recipe

PATCHES = 2


class PatchLSTM(nn.Module):
    """LSTM layers over patches of a curve's coefficients, a rectifier, and a sigmoid output layer."""

    def __init__(self, layers: int, width: int, code_size: int, outputs: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(code_size // PATCHES + CONTEXT_SIZE, width, layers, dtype=torch.float32)
        self.head = nn.Sequential(
            nn.Linear(PATCHES * width, width, dtype=torch.float32),
            nn.ReLU(),
            nn.Linear(width, outputs, dtype=torch.float32),
            nn.Sigmoid(),
        )
        for name, weights in self.lstm.named_parameters():
            # Torch's default lets little signal through so short and deep a stack.
            if name.startswith("weight_ih"):
                nn.init.normal_(weights, std=2 / weights.shape[1] ** 0.5)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        coefficients = inputs[:, :-CONTEXT_SIZE]
        context = inputs[:, -CONTEXT_SIZE:]
        # Patches are interleaved, so that each holds one of the strongest directions.
        patches = coefficients.reshape(len(inputs), -1, PATCHES).permute(2, 0, 1)
        states, _ = self.lstm(torch.cat([patches, context.expand(PATCHES, -1, -1)], dim=2))
        outputs: torch.Tensor = self.head(states.transpose(0, 1).flatten(1))
        return outputs


def build(recipe: Recipe, k: int, code_size: int) -> nn.ModuleDict:
    """Untrained networks for k parameters, seeded without touching torch's global generator.

    The DIN gives a point in the unit box. The DRN gives a point and a spread around it, from which
    the reward of any action follows; in the printed form it gives the 2**k rewards themselves.
    """
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(recipe.seed)
        rewards = 2**k if recipe.drn_form == "printed" else k + 1
        return nn.ModuleDict(
            {"din": PatchLSTM(2, recipe.width, code_size, k), "drn": PatchLSTM(3, recipe.width, code_size, rewards)}
        )
