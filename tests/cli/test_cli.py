import subprocess
import sys
import zipfile
from pathlib import Path

import matplotlib.image
import numpy as np
import pandas as pd
import pytest
from hatchling.builders.wheel import WheelBuilder

from fitgym import kvfd
from fitgym.networks import store

SPHERE = ["--probe", "sphere", "--radius", "2um"]


def write_curve(name):
    times = np.arange(0, 80) / 20
    force = kvfd.Relaxation(kvfd.Sphere(2e-6), 1e-6, 1, times).response([900, 0.25, 2])
    table = np.column_stack([times, np.minimum(times, 1), force * 1e9])
    Path(name).parent.mkdir(exist_ok=True)
    np.savetxt(name, table, delimiter=",", header="time (s),depth (um),force (nN)")


def test_fit_writes_a_table_and_a_plot(command):
    write_curve("gel $1$.csv")
    assert command("fit", "gel $1$.csv", *SPHERE, "--reference-time", "500ms", "--out", "out")[0] == 0
    row = pd.read_csv("out/fits.csv").iloc[0]
    assert [row.E0, row.alpha, row.tau, row.t_ref] == pytest.approx([900, 0.25, 2, 0.5], rel=2e-3)
    assert (row.file, row.status) == ("gel $1$.csv", "ok")
    assert matplotlib.image.imread("out/gel $1$.fit.png").std() > 0


def test_a_bad_file_fails_alone_and_its_name_stays_text(command):
    write_curve("data/a.csv")
    write_curve("data/a.txt")
    Path("=1+1.csv").write_text("nothing here")
    code, output = command("fit", "=1+1.csv", "data", *SPHERE, "--method", "q-learning", "--out", "out")
    table = pd.read_csv("out/fits.csv")
    assert (code, table.status.tolist(), table.file[0]) == (1, ["failed", "ok", "ok"], "'=1+1.csv")
    assert "no header" in table.message[0]
    assert table.message[0] in output
    assert len(list(Path("out").glob("*.fit.png"))) == 2


def test_earlier_results_are_replaced_only_on_request(command):
    arguments = ["fit", "gel.csv", *SPHERE, "--out", "out"]
    Path("gel.csv").write_text("a first try that fails")
    assert command(*arguments)[0] == 1
    write_curve("gel.csv")
    assert command(*arguments)[0] == 0
    code, output = command(*arguments, "--reference-time", "3s")
    assert (code, pd.read_csv("out/fits.csv").t_ref[0]) == (2, pytest.approx(0.4))
    assert "--overwrite" in output
    assert command(*arguments, "--reference-time", "3s", "--overwrite")[0] == 0
    assert pd.read_csv("out/fits.csv").t_ref[0] == 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.csv", *SPHERE], "no file or folder missing.csv"),
        ([".", *SPHERE], "holds no .csv"),
        ([".", "--probe", "cone"], "needs --angle"),
        ([".", *SPHERE, "--columns", "time (s),depth (um)"], "name no force"),
        ([".", *SPHERE, "--start", "2s", "--end", "1s"], "after the start"),
        ([".", "--probe", "plate", "--angle", "3deg"], "takes no --angle"),
        ([".", "--probe", "ball"], "choose from 'sphere'"),
        ([".", "--probe", "sphere", "--radius", "5"], "with its unit"),
        ([".", *SPHERE, "--method", "magic"], "unknown method"),
        ([".", *SPHERE, "--reference-time", "0s"], "reference time"),
    ],
)
def test_bad_options_name_their_cause_and_write_nothing(command, arguments, cause):
    code, output = command("fit", *arguments, "--out", "out")
    assert code == 2
    assert cause in output
    assert not Path("out").exists()


def test_the_demo_prints_errors_and_draws(command):
    code, output = command("demo", "--episodes", "12")
    errors = {tuple(line.split()[:2]): float(line.split()[2]) for line in output.splitlines() if "%" in line}
    assert code == 0
    assert errors["DQMP", "whitened"] < errors["random", "percent"] / 2
    assert matplotlib.image.imread("out/demo.png").std() > 0


def test_a_published_afm_curve_with_all_defaults(shared_data, tmp_path):
    curve = shared_data / "rheosafm" / "relaxation-from-contact.csv"
    options = ["--probe", "sphere", "--radius", "150nm", "--method", "dqmp", "--reference-time", "1s"]
    subprocess.run([sys.executable, "-m", "fitgym", "fit", curve, *options, "--out", tmp_path], check=True)
    row = pd.read_csv(tmp_path / "fits.csv").iloc[0]
    assert row.alpha == pytest.approx(0.29, abs=0.03)
    assert row.E_ref == pytest.approx(6.34e5, rel=0.03)
    assert row.r2 >= 0.998
    assert row.status == "ok"


def test_the_wheel_holds_the_weights(tmp_path):
    wheel = next(WheelBuilder(str(Path(__file__).parents[2])).build(directory=str(tmp_path), versions=["standard"]))
    with zipfile.ZipFile(wheel) as archive:
        packed = {Path(name).name for name in archive.namelist() if name.endswith(".safetensors")}
    assert packed == {path.name for path in store.SHIPPED_FOLDER.iterdir()} != set()
