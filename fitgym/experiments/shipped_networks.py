"""Rebuilding the networks that come with the package."""

from collections.abc import Iterator
from pathlib import Path

from fitgym import kvfd
from fitgym.networks import Networks, Recipe, train
from fitgym.networks.store import shipped_name

SHIPPED_RECIPE = Recipe(epochs=16)
SHIPPED_PRIORS = {"paper": kvfd.PAPER_PRIOR, "wide": kvfd.WIDE_PRIOR}


def rebuild(folder: Path, recipe: Recipe = SHIPPED_RECIPE) -> Iterator[tuple[Path, Networks]]:
    """Train and save networks for each paper test under each prior, yielding each as it is done."""
    for label, prior in SHIPPED_PRIORS.items():
        for test in kvfd.PAPER_TESTS:
            model = kvfd.Model(test, prior)
            networks = train(model, recipe)
            path = folder / shipped_name(f"{test}-{label}", model)
            networks.save(path)
            yield path, networks
