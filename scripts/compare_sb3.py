"""Compare fitgym's agents with Stable-Baselines3's. `--help` lists the options."""

from pathlib import Path

from fitgym import cli
from fitgym.experiments.comparison import compare


def main(
    env: cli.Env = "KVFDFit-v0",
    out: Path = Path("out/comparison"),
    seeds: cli.Seeds = 5,
    seed: cli.Seed = 0,
    env_setting: cli.EnvSettings = None,
    agent_setting: cli.SettingsByAgent = None,
    timesteps: cli.Timesteps = None,
) -> None:
    """Run every agent that applies, and the controls, on the same episodes. Run it again to resume."""
    result = compare(
        env,
        out,
        seeds=seeds,
        first_seed=seed,
        env_settings=cli.parse_settings(env_setting),
        agent_settings=cli.parse_settings_by_agent(agent_setting),
        timesteps=timesteps,
    )
    print(f"{result.text}\n\nWrote {out}")
    raise SystemExit(int(bool(result.failed)))


if __name__ == "__main__":
    cli.run_script(main)
