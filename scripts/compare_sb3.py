"""Compare fitgym's agents with Stable-Baselines3's. `--help` lists the options."""

from pathlib import Path

from fitgym.cli import options, run_script


def main(
    env: options.Env = "KVFDFit-v0",
    out: Path = Path("out/comparison"),
    seeds: options.Seeds = 5,
    seed: options.Seed = 0,
    env_setting: options.EnvSettings = None,
    agent_setting: options.SettingsByAgent = None,
    timesteps: options.Timesteps = None,
) -> None:
    """Run every agent that applies, and the controls, on the same episodes. Run it again to resume."""
    from fitgym.experiments.comparison import compare  # Slow, so not for --help.

    result = compare(
        env,
        out,
        seeds=seeds,
        first_seed=seed,
        env_settings=options.parse_settings(env_setting),
        agent_settings=options.parse_settings_by_agent(agent_setting),
        timesteps=timesteps,
    )
    print(f"{result.text}\n\nWrote {out}")
    raise SystemExit(int(bool(result.failed)))


if __name__ == "__main__":
    run_script(main)
