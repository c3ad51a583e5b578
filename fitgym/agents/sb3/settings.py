"""Settings for Stable-Baselines3 on each env."""

import tomllib
from pathlib import Path
from typing import Any

_BASE = {"n_envs": 1, "n_timesteps": 100_000, "normalize": False, "net_arch": [64, 64]}
SETTINGS: dict[str, dict[str, dict[str, Any]]] = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))


def settings_for(algorithm: str, env_id: str | None) -> dict[str, Any]:
    tuned = "KVFDFit-v0" if env_id == "CurveFit-v0" else env_id  # They differ in the model alone.
    return _BASE | SETTINGS.get(tuned or "", {}).get(algorithm, {})
