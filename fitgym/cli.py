"""The `fitgym` command: parses, calls, prints. Each command imports what it needs, so that help is quick."""

import ast
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import fitgym
from fitgym.common.errors import SolveError

if TYPE_CHECKING:
    from fitgym.kvfd import Probe

app = typer.Typer(help=fitgym.__doc__, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


Out = Annotated[Path, typer.Option(help="The folder for the results.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier results in the folder.")]
Env = Annotated[str, typer.Argument(help="KVFDFit-v0, GridWorld-v0, CartPoleTrack-v0 or any Gymnasium id.")]
EnvSettings = Annotated[list[str] | None, typer.Option("--env-setting", "-e", help="NAME=VALUE, such as size=20.")]
AgentSettings = Annotated[
    list[str] | None, typer.Option("--agent-setting", "-a", help="NAME=VALUE, such as gamma=0.95.")
]
SettingsByAgent = Annotated[
    list[str] | None, typer.Option("--agent-setting", "-a", help="AGENT.NAME=VALUE, such as ppo.gamma=0.95.")
]
Seed = Annotated[int, typer.Option(min=0, help="The seed, or the first of several.")]
Seeds = Annotated[int, typer.Option(min=1, help="How many seeds.")]
Timesteps = Annotated[int | None, typer.Option(min=1, help="Env steps to learn from. By default the agent's own.")]
Episodes = Annotated[int, typer.Option(min=1, help="Episodes for the final score.")]


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"fitgym {fitgym.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    pass


@app.command()
def demo(
    test: Annotated[str, typer.Option(help="relaxation, load-unload, creep or plate-creep.")] = "relaxation",
    episodes: Annotated[int, typer.Option(min=1, max=100_000, help="Episodes for each agent.")] = 100,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    out: Annotated[Path, typer.Option(help="The folder for demo.png, which is drawn anew.")] = Path("out"),
) -> None:
    """Let DQMP solve KVFDFit-v0 episodes, print its errors beside its baselines', and draw a picture."""
    typer.echo(f"KVFDFit-v0, {test}: {episodes} episodes from random starts, and the median error of each parameter")
    from fitgym.experiments import demo as experiment

    typer.echo(f"{'agent':12}{'steps':10}{'box error':>10}{'E0':>9}{'alpha':>9}{'tau':>9}")
    outcomes = []
    for outcome in experiment.play(test, episodes, seed):
        errors = "".join(f"{error:9.1%}" for error in outcome.median_errors)
        typer.echo(f"{outcome.agent:12}{outcome.steps:10}{outcome.box_error:10.3f}{errors}")
        outcomes.append(outcome)
    experiment.draw(out / "demo.png", outcomes)
    typer.echo(f"Wrote {out / 'demo.png'}")


@app.command()
def fit(
    files: Annotated[list[Path], typer.Argument(help="Tables such as 'time (s),depth (um),force (nN)', or folders.")],
    probe: Annotated[str, typer.Option(help="sphere, cone, pyramid, flat-punch or plate.")],
    out: Annotated[Path, typer.Option(help="The folder for fits.csv and the plots.")],
    radius: Annotated[str | None, typer.Option(help="Of a sphere or flat punch, such as 5um.")] = None,
    angle: Annotated[str | None, typer.Option(help="From the axis of a cone or pyramid, such as 22deg.")] = None,
    poisson: Annotated[float, typer.Option(help="The sample's Poisson ratio.")] = 0.5,
    method: Annotated[str, typer.Option(help="dqmp or q-learning.")] = "dqmp",
    reference_time: Annotated[
        str | None, typer.Option(help="When E_ref is taken, such as 1s. By default a tenth of each test's length.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Fit the KVFD model to measured curves. Exits with 1 if any curve failed."""
    from fitgym.lab.units import parse_quantity

    shape = _probe(probe, radius, angle, poisson)
    t_ref = None if reference_time is None else parse_quantity(reference_time, "time")
    from fitgym.lab.batch import RESULTS, fit_files

    failed = False
    for row in fit_files(files, out, shape, method.lower(), t_ref, overwrite):
        verdict = ": ".join(filter(None, [row["status"], row["message"]]))
        if row["status"] == "failed":
            failed = True
            typer.echo(f"{row['file']}: {verdict}", err=True)
        else:
            values = "E_ref = {E_ref:.4g} Pa at {t_ref:.3g} s, alpha = {alpha:.3f}, E0 = {E0:.4g} Pa, tau = {tau:.3g} s"
            typer.echo(f"{row['file']}: {values.format(**row)}, R2 = {row['r2']:.4f}, {verdict}")
    typer.echo(f"Wrote {out / RESULTS}")
    raise typer.Exit(int(failed))


@app.command()
def train(
    env: Env,
    agent: Annotated[str, typer.Option(help="dqmp, aqp, q-learning, ppo, dqn or a2c.")],
    out: Out,
    seed: Seed = 0,
    env_setting: EnvSettings = None,
    agent_setting: AgentSettings = None,
    timesteps: Timesteps = None,
    episodes: Episodes = 100,
    overwrite: Overwrite = False,
) -> None:
    """Train one agent, and save it with its settings, its learning curve and a GIF of an episode."""
    from fitgym.experiments import training

    record = training.train(
        env,
        agent.lower(),
        out,
        seed=seed,
        env_settings=parse_settings(env_setting),
        agent_settings=parse_settings(agent_setting),
        timesteps=timesteps,
        episodes=episodes,
        overwrite=overwrite,
    )
    typer.echo(f"{training.summary(record)}\nWrote {out}")


@app.command()
def compare(
    env: Env,
    out: Out,
    agents: Annotated[str | None, typer.Option(help="Such as aqp,ppo. By default all that apply.")] = None,
    seeds: Seeds = 5,
    seed: Seed = 0,
    env_setting: EnvSettings = None,
    agent_setting: SettingsByAgent = None,
    timesteps: Timesteps = None,
    episodes: Episodes = 100,
    workers: Annotated[int | None, typer.Option(min=1, help="Local processes. By default one for each core.")] = None,
    scheduler: Annotated[str | None, typer.Option(help="The address of a Dask scheduler to run on instead.")] = None,
) -> None:
    """Compare agents over several seeds. Run it again to resume. Exits with 1 if any run failed."""
    from fitgym.experiments import comparison

    result = comparison.compare(
        env,
        out,
        agents=agents.lower().replace(",", " ").split() if agents else None,
        seeds=seeds,
        first_seed=seed,
        env_settings=parse_settings(env_setting),
        agent_settings=parse_settings_by_agent(agent_setting),
        timesteps=timesteps,
        episodes=episodes,
        workers=workers,
        scheduler=scheduler,
    )
    typer.echo(f"{result.text}\n\nWrote {out}")
    raise typer.Exit(int(bool(result.failed)))


@app.command()
def reproduce(
    paper: Annotated[str, typer.Argument(help="aqp.")],
    out: Out,
    seeds: Seeds = 3,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Repeat a paper's experiments, and write each figure's picture and numbers."""
    from fitgym.common.arrays import check_choice

    check_choice("paper", paper.lower(), ["aqp"])
    from fitgym.experiments.aqp_paper import reproduction

    for name, medians in reproduction.reproduce(out, seeds, seed, overwrite):
        if name in ("figure_2", "table_1"):
            typer.echo(medians.to_string(index=False, float_format="{:.4g}".format))
    typer.echo(f"Wrote {out}")


def parse_settings(pairs: list[str] | None) -> dict[str, Any]:
    """NAME=VALUE pairs. A value is a Python literal, true or false, and otherwise text."""
    settings = {}
    for pair in pairs or ():
        name, equals, text = (part.strip() for part in pair.partition("="))
        if not equals:
            raise ValueError(f"a setting must be NAME=VALUE, got {pair!r}")
        try:
            settings[name] = ast.literal_eval({"true": "True", "false": "False"}.get(text.lower(), text))
        except (ValueError, SyntaxError):
            settings[name] = text
    return settings


def parse_settings_by_agent(pairs: list[str] | None) -> dict[str, dict[str, Any]]:
    by_agent: dict[str, dict[str, Any]] = {}
    for key, value in parse_settings(pairs).items():
        agent, _, name = key.partition(".")
        if not name:
            raise ValueError(f"say which agent the setting {key!r} is for, as in ppo.{key}")
        by_agent.setdefault(agent.lower(), {})[name] = value
    return by_agent


@app.command()
def rebuild_networks(out: Annotated[Path, typer.Option(help="The folder for the weights.")]) -> None:
    """Train the networks that ship with fitgym again, in about 25 minutes."""
    from fitgym.experiments.shipped_networks import rebuild

    for path, _ in rebuild(out):
        typer.echo(f"Wrote {path}")


def _probe(name: str, radius: str | None, angle: str | None, poisson: float) -> "Probe":
    from fitgym import kvfd
    from fitgym.common.arrays import check_choice
    from fitgym.lab.units import parse_quantity

    round_shapes = {"sphere": kvfd.Sphere, "flat-punch": kvfd.FlatPunch}
    pointed_shapes = {"cone": kvfd.Cone, "pyramid": kvfd.Pyramid}
    name = name.lower()
    check_choice("probe", name, [*round_shapes, *pointed_shapes, "plate"])
    for option, value, shapes in (("--radius", radius, round_shapes), ("--angle", angle, pointed_shapes)):
        if (value is None) == (name in shapes):
            raise ValueError(f"--probe {name} {'needs' if value is None else 'takes no'} {option}")
    if radius is not None:
        return round_shapes[name](parse_quantity(radius, "length"), poisson)  # type: ignore[no-any-return]
    if angle is not None:
        return pointed_shapes[name](parse_quantity(angle, "angle"), poisson)
    return kvfd.Plate()


def run_script(command: Callable[..., None]) -> None:
    """Run one function as a command of its own, with the same error messages."""
    script = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    script.command()(command)
    _without_tracebacks(script)


def main() -> None:
    _without_tracebacks(partial(app, prog_name="fitgym"))


def _without_tracebacks(command: Callable[[], Any]) -> None:
    try:
        command()
    except (ValueError, OSError, SolveError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise SystemExit(2) from None
