"""Train an agent on GridWorld-v0. `--help` lists the options."""

from pathlib import Path

from fitgym.cli import options, run_script


def main(
    agent: str = "aqp",
    layout: Path | None = None,
    out: Path = Path("out/gridworld"),
    seed: options.Seed = 0,
    env_setting: options.EnvSettings = None,
    agent_setting: options.AgentSettings = None,
    timesteps: options.Timesteps = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Walk to the goal of an open grid, or of a text file's layout, with aqp, q-learning, ppo, dqn or a2c."""
    from fitgym.experiments.training import summary, train  # Slow, so not for --help.

    record = train(
        "GridWorld-v0",
        agent,
        out,
        seed=seed,
        env_settings=({"layout": layout.read_text("utf-8-sig")} if layout else {})
        | options.parse_settings(env_setting),
        agent_settings=options.parse_settings(agent_setting),
        timesteps=timesteps,
        overwrite=overwrite,
    )
    print(f"{summary(record)}\nWrote {out}")


if __name__ == "__main__":
    run_script(main)
