import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import wait_for
from raw_curves import simulate, write_jpk

from fitgym import kvfd
from fitgym.common import executors
from fitgym.common.output import output_folder
from fitgym.lab import curve_fits
from fitgym.lab.raw import batch

FIT = ["fit", "data", "--probe", "sphere", "--radius", "5um", "--reference-time", "0.3s", "--out", "out"]
CREEP = ["--probe", "plate", "--test", "creep", "--load", "833Pa", "--ramp", "0.25s", "--frame-time", "40ms"]
COMPARE = ["compare", "GridWorld-v0", "--agents", "aqp", "--seeds", "1", "--episodes", "4", "--out", "out"]


def write_curves(*names):
    Path("data").mkdir(exist_ok=True)
    for name in names:
        curve = simulate(np.random.default_rng(len(name)), "load-unload", baseline=0.6)[0]
        write_jpk(f"data/{name}.jpk-force", {0: curve})


def contents():
    return {
        path.relative_to("out").as_posix(): path.read_bytes() for path in Path("out").glob("[!.]*") if path.is_file()
    }


@pytest.mark.parametrize(
    ("arguments", "name"), [([*FIT, "--overwrite"], "fits.csv"), (COMPARE, "summary.md"), (COMPARE, "runs.csv")]
)
def test_a_file_of_the_user_s_is_never_replaced(command, arguments, name):
    write_curves("a")
    Path("out/runs").mkdir(parents=True)
    Path("out/runs/notes.json").write_text("{}")
    Path("out", name).write_text("mine")
    code, output = command(*arguments)
    assert (code, "did not write" in output, contents()) == (2, True, {name: b"mine"})


def test_the_user_s_pictures_and_edits_outlast_another_run(command):
    write_curves("a", "b")
    Path("out").mkdir()
    for name in ("a.fit.png", "mine.fit.png"):
        Path("out", name).write_bytes(b"mine")
    assert command(*FIT)[0] == 0
    Path("out/fits.csv").write_text("with my remarks")
    assert (command(*FIT)[0], contents()["fits.csv"]) == (2, b"with my remarks")
    assert command(*FIT, "--plots", "0", "--overwrite")[0] == 0
    assert {name: data for name, data in contents().items() if name.endswith("png")} == {
        "a.fit.png": b"mine",
        "mine.fit.png": b"mine",
    }


def test_one_whole_run_replaces_another(command, monkeypatch):
    write_curves("a")
    np.save("a.npy", kvfd.paper_test("plate-creep").response(np.full((3, 4, 3), [9e3, 0.3, 2])))
    assert command("fit", "a.npy", *CREEP, "--out", "out")[0] == 0
    before = contents()
    assert command(*FIT)[0] == 2
    with monkeypatch.context() as patch:
        patch.setattr(batch, "write_report", lambda *_: signal.raise_signal(signal.SIGINT))
        assert command(*FIT, "--overwrite")[0] == 130
    assert {name: data for name, data in contents().items() if name != "unfinished-fits.csv"} == before
    assert command(*FIT, "--overwrite")[0] == 0
    assert set(contents()) == {"a.fit.png", "fits.csv", "report.html", "settings.json"}


@pytest.mark.parametrize("moves", range(1, 5))
def test_the_next_run_completes_a_replacement_that_was_cut_short(tmp_path, monkeypatch, moves):
    def publish(names):
        with output_folder(tmp_path, "test") as folder:
            folder.begin(names, overwrite=True)
            for name in names:
                (folder.staging / name).write_text(names)
            with monkeypatch.context() as patch:
                if names == "bc":
                    patch.setattr(Path, "replace", dying)
                folder.publish()

    def dying(path, target, done=[]):  # noqa: B006 - it counts its calls.
        if len(done) == moves:
            raise SystemError
        done.append(os.replace(path, target))  # noqa: PTH105

    def texts():
        return {path.name: path.read_text() for path in tmp_path.glob("[!.]*")}

    publish("ab")
    with pytest.raises(SystemError):
        publish("bc")
    assert "ab" not in texts().values()
    with output_folder(tmp_path, "test"):
        assert texts() == {"b": "bc", "c": "bc"}


def test_a_second_run_is_refused_while_the_first_writes(command):
    write_curves("a")
    with output_folder("out", "train"):
        code, output = command(*FIT, "--overwrite")
    assert (code, "another run is writing" in output) == (2, True)


def test_the_same_command_fits_only_new_and_changed_files(command, monkeypatch):
    fit, calls = curve_fits.fit_curve, []
    monkeypatch.setattr(curve_fits, "fit_curve", lambda *arguments: calls.append(1) or fit(*arguments))
    write_curves("a", "bb")
    assert command(*FIT, "--plots", "0")[0] == 0
    write_curves("bb", "ccc")
    assert (command(*FIT, "--plots", "0")[0], len(calls), len(pd.read_csv("out/fits.csv"))) == (0, 4, 3)
    Path("data/a.jpk-force").unlink()
    assert (command(*FIT, "--plots", "0")[0], len(pd.read_csv("out/fits.csv"))) == (2, 3)


def test_a_killed_run_resumes_to_the_rows_of_an_unbroken_one(command):
    write_curves(*("\N{GREEK SMALL LETTER ALPHA}" * length for length in range(1, 81)))
    arguments = [sys.executable, "-m", "fitgym", *FIT, "--plots", "0"]
    rows = Path("out/unfinished-fits.csv")
    with subprocess.Popen(arguments, stderr=subprocess.DEVNULL) as process:
        wait_for(lambda: rows.exists() and rows.read_bytes().count(b"\n") > 5)
        process.kill()
    assert not Path("out/fits.csv").exists()
    subprocess.run(arguments, check=True, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    command(*FIT[:-1], "whole", "--plots", "0")
    assert Path("out/fits.csv").read_bytes() == Path("whole/fits.csv").read_bytes()
    assert set(contents()) == {"fits.csv", "report.html", "settings.json"}


def test_results_of_version_1_count_as_ours(command):
    shutil.copytree(Path(__file__).parents[1] / "stored/version-1/result", "out")
    write_curves("a")
    assert "--overwrite" in command(*FIT)[1]
    assert command(*FIT, "--overwrite")[0] == 0
    assert set(contents()) == {"a.fit.png", "fits.csv", "report.html", "settings.json", "gel.jpk-force-map"}


def test_a_record_cannot_name_files_outside_its_folder(command):
    write_curves("a")
    command(*FIT, "--plots", "0")
    record = Path("out/.fitgym/fit/files.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"outgoing": ["../data/a.jpk-force"]}))
    assert (command(*FIT)[0], Path("data/a.jpk-force").exists()) == (2, True)


def test_one_allowed_core_gets_one_worker(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0}, raising=False)
    monkeypatch.setattr(executors, "_WORTH_SPREADING", 0)
    with executors.Workers() as workers:
        assert set(workers.map(lambda _: os.getpid(), range(9))) == {os.getpid()}
        assert workers._executor is None
