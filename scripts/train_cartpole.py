"""Train an agent on CartPoleTrack-v0. `--help` lists the options."""

from pathlib import Path

from fitgym import cli
from fitgym.experiments.training import summary, train


def main(
    agent: str = "aqp",
    track: float = 2.4,
    out: Path = Path("out/cartpole"),
    seed: cli.Seed = 0,
    env_setting: cli.EnvSettings = None,
    agent_setting: cli.AgentSettings = None,
    timesteps: cli.Timesteps = None,
    overwrite: cli.Overwrite = False,
) -> None:
    """Balance the pole at the end of the track with aqp, q-learning, ppo, dqn or a2c."""
    record = train(
        "CartPoleTrack-v0",
        agent,
        out,
        seed=seed,
        env_settings={"track": track} | cli.parse_settings(env_setting),
        agent_settings=cli.parse_settings(agent_setting),
        timesteps=timesteps,
        overwrite=overwrite,
    )
    print(f"{summary(record)}\nWrote {out}")


if __name__ == "__main__":
    cli.run_script(main)
