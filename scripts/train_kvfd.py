"""Train an agent on KVFDFit-v0. `--help` lists the options."""

from pathlib import Path

from fitgym.cli import options, run_script


def main(
    agent: str = "dqmp",
    test: str = "relaxation",
    out: Path = Path("out/kvfd"),
    seed: options.Seed = 0,
    env_setting: options.EnvSettings = None,
    agent_setting: options.AgentSettings = None,
    timesteps: options.Timesteps = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Find viscoelastic parameters with dqmp, aqp, q-learning, ppo, dqn or a2c."""
    from fitgym.experiments.training import summary, train  # Slow, so not for --help.

    record = train(
        "KVFDFit-v0",
        agent,
        out,
        seed=seed,
        env_settings={"test": test} | options.parse_settings(env_setting),
        agent_settings=options.parse_settings(agent_setting),
        timesteps=timesteps,
        overwrite=overwrite,
    )
    print(f"{summary(record)}\nWrote {out}")


if __name__ == "__main__":
    run_script(main)
