"""The deep initial network (DIN) and the deep reward network (DRN)."""

from fitgym.networks.recipe import Recipe
from fitgym.networks.store import cache_folder, for_model
from fitgym.networks.trained import Networks
from fitgym.networks.training import train

__all__ = ["Networks", "Recipe", "cache_folder", "for_model", "train"]
