"""Train an agent on KVFDFit-v0. `--help` lists the options."""

from pathlib import Path
from typing import Annotated

import typer

from fitgym.cli import options, run_script


def main(
    agent: str = "dqmp",
    test: str = "relaxation",
    out: Path = Path("out/kvfd"),
    samples: Annotated[int, typer.Option(help="Simulated curves for DQMP's networks.")] = 1_000_000,
    epochs: Annotated[int, typer.Option(help="Passes over those curves.")] = 3,
    seed: options.Seed = 0,
    env_setting: options.EnvSettings = None,
    agent_setting: options.AgentSettings = None,
    timesteps: options.Timesteps = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Train DQMP's two networks, the DIN and the DRN, from nothing. Or train aqp, q-learning, ppo, dqn or a2c."""
    from fitgym.experiments.training import summary, train  # Slow, so not for --help.

    own = {"pretrained": False, "networks": {"samples": samples, "epochs": epochs}} if agent.lower() == "dqmp" else {}
    record = train(
        "KVFDFit-v0",
        agent,
        out,
        seed=seed,
        env_settings={"test": test} | options.parse_settings(env_setting),
        agent_settings=own | options.parse_settings(agent_setting),
        timesteps=timesteps,
        overwrite=overwrite,
    )
    print(f"{summary(record)}\nWrote {out}")


if __name__ == "__main__":
    run_script(main)
