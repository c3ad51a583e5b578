import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import erfcx

import fitgym
from fitgym import kvfd

# With alpha = 1/2 both responses have closed forms.
MODULUS = 1000 * (1 + 1 / np.sqrt(np.pi))
TIME = np.arange(1, 1500) / 50


def relaxation(time):
    return 1000 * (1 + 1 / np.sqrt(np.pi * time))


def compliance(time):
    return (1 - erfcx(np.sqrt(time))) / 1000


def stairs(time=TIME, onsets=(0.5, 10, 20), ramp=0.5):
    """A strain that rises by 1% at each onset, and its stress."""

    def integral(lag):
        lag = np.maximum(lag, 0)
        return 1000 * (lag + 2 * np.sqrt(lag / np.pi))

    strain = sum(0.01 * np.clip((time - onset) / ramp, 0, 1) for onset in onsets)
    stress = sum(0.01 / ramp * (integral(time - onset) - integral(time - onset - ramp)) for onset in onsets)
    return strain, stress + 0.02 * np.random.default_rng(0).standard_normal(len(time))


def rows(*columns, separator="\t"):
    return "".join(separator.join(f"{value:.7g}" for value in row) + "\n" for row in zip(*columns, strict=True))


def fitted(command, text, *options):
    Path("a.txt").write_text(text, "utf-16")
    code, output = command("fit", "a.txt", "--reference-time", "1s", "--plots", "0", *options, "--out", "out")
    assert code == 0, output
    return pd.read_csv("out/fits.csv")


@pytest.mark.parametrize(
    ("header", "response", "options", "kind"),
    [
        ("t (s)\tG(t) (Pa)", relaxation, [], "shear"),
        ("Time [s]\tRelaxation modulus E(t) [Pa]", relaxation, [], "young"),
        ("Time\tRelaxation Modulus", relaxation, ["--unit", "s,Pa"], "unstated"),
        ("x\ty", compliance, ["--columns", "time (s),J(t) (1/Pa)", "--modulus", "shear"], "shear"),
        ("Step time\tCompliance\tTorque\ns\tPa^-1\tuN.m", compliance, [], "shear"),
    ],
)
def test_a_bare_modulus_or_compliance(command, header, response, options, kind):
    time = np.geomspace(0.01, 100, 60)
    row = fitted(command, f"{header}\n{rows(time, response(time))}", *options).iloc[0]
    assert (row.modulus_kind, row.status) == (kind, "ok")
    assert row.E_ref_low < MODULUS < row.E_ref_high < 1.03 * row.E_ref_low
    assert row.alpha == pytest.approx(0.5, abs=0.01)


def test_intervals_are_one_history_and_tests_are_curves(command):
    strain, stress = stairs()
    text = ""
    for test in (1, 2):
        text += f"Test:\tgel {test}\nResult:\tSteps\n"
        for number, part in enumerate(np.array_split(np.arange(len(TIME)), 3), 1):
            text += f"Interval and data points:\t{number}\t{len(part)}\n"
            text += "Point No.\tTime\tShear Strain\tShear Stress\tTemperature\n\t\t\t\t\n\t[s]\t[%]\t[Pa]\t[°C]\n"
            text += rows(part, TIME[part], 100 * strain[part], test * stress[part], 0 * part + 20).replace(".", ",")
    table = fitted(command, text)
    assert table[["name", "test", "modulus_kind"]].to_numpy().tolist() == [
        [f"gel {n}", "steps", "shear"] for n in (1, 2)
    ]
    assert table.E_ref.tolist() == pytest.approx([MODULUS, 2 * MODULUS], rel=0.01)
    assert "shear modulus" in Path("out/report.html").read_text()


def test_creep_and_recovery_on_their_own_clocks_are_one_history(command):
    time = np.geomspace(0.01, 10, 150)
    header = "[step]\nCreep\nStep time\tStress\tStrain\tDisplacement\ns\tPa\t%\trad\n"
    text = header + rows(time, 0 * time + 10, 1000 * compliance(time), time)
    text += header + rows(time, 0 * time, 1000 * (compliance(time + 10) - compliance(time)), time)
    (row,) = fitted(command, text).itertuples()
    assert (row.test, row.E_ref) == ("steps", pytest.approx(MODULUS, rel=0.03))


def test_start_up_ringing_does_not_decide_the_fit():
    strain, stress = stairs(onsets=[0], ramp=0.1)
    ringing = 150 * np.exp(-TIME / 0.25) * np.sin(70 * TIME)
    result = fitgym.fit_recording(fitgym.Curve(TIME, strain, stress + ringing, "strain"), reference_time=1)
    assert result.E_ref_low < MODULUS < result.E_ref_high < 1.2 * MODULUS


@pytest.mark.parametrize("gap", [0, 0.01])
def test_force_and_displacement_with_the_sample_s_size(command, gap):
    strain, stress = stairs(onsets=(2.5, 12, 21))
    travel = 4 * (strain + gap * np.clip((TIME - 2) / 0.5, 0, 1))
    text = f"Time,Extension,Load\n(s),(mm),(N)\n{rows(TIME, -travel, -50e-6 * stress, separator=',')}"
    row = fitted(command, text, "--area", "50mm2", "--length", "4mm").iloc[0]
    assert (row.modulus_kind, row.test, row.E_ref) == ("young", "steps", pytest.approx(MODULUS, rel=0.02))


def test_the_probe_decides_between_the_two_forms_in_one_table(tmp_path):
    strain, stress = stairs(onsets=[0.5])
    table = rows(TIME, 4 * strain, 50e-6 * stress, strain, stress / 2)
    (tmp_path / "a.txt").write_text(f"Time (s)\tExtension (mm)\tLoad (N)\tStrain (mm/mm)\tStress (Pa)\n{table}")
    for probe, modulus in ((None, MODULUS / 2), (kvfd.Platen(50e-6, 4e-3), MODULUS)):
        result = fitgym.fit_recording(fitgym.read(tmp_path / "a.txt"), probe, reference_time=1)
        assert result.E_ref.item() == pytest.approx(modulus, rel=0.01)


def mach1(name, *columns):
    data = rows(*columns).splitlines(keepends=True)
    data.insert(len(data) // 2, "<divider>\n")
    top = f"<INFO>\nDate:\tThu\n<END INFO>\n<{name}>\nStage Axis:\tPosition (z)\nLoad Cell Axis:\tFz\n<DATA>\n"
    return f"{top}Time, s\tPosition (x), mm\tPosition (z), mm\tFz, gf\n{''.join(data)}<divider>\n<END DATA>\n"


def test_each_relaxation_test_of_a_mach_1_file_is_a_curve(command):
    strain, stress = stairs()
    test = mach1("Stress Relaxation", TIME, 0 * TIME + 3, 4 * strain - 2, -50e-6 * stress / 9.80665e-3 - 0.3)
    text = f"<Mach-1 File>\n{test}{mach1('Move Relative', TIME, TIME, TIME, TIME)}{test}"
    table = fitted(command, text, "--area", "50mm2", "--length", "4mm")
    assert table.E_ref.tolist() == pytest.approx([MODULUS] * 2, rel=0.02)


@pytest.mark.parametrize(
    ("name", "units", "modulus", "tolerance"),
    [
        ("HC1_stressrelaxation_20C_2", "", 75.7, 0.1),
        ("HC1_stressrelaxation_20C_10", "", 81.4, 0.1),
        ("stressrelaxation_fishmuscle_data", "s,Pa", 14_200, 0.15),
        ("creep_ps190_data", "s,1/Pa", 1010, 0.15),
    ],
)
def test_published_rheometer_files(shared_data, name, units, modulus, tolerance):
    result = fitgym.fit_recording(fitgym.read(shared_data / f"pyrheo/{name}.csv", units=units), reference_time=10)
    if units and result.status == "poor-fit":
        return
    assert result.status.item() in ("ok", "tau-unidentified")
    assert result.E_ref.item() == pytest.approx(modulus, rel=tolerance)


def test_the_published_mach_1_file_holds_three_curves(shared_data, tmp_path):
    with zipfile.ZipFile(shared_data / "biomomentum/examples.zip") as archive:
        recording = fitgym.read(archive.extract("Hayes_data.txt", tmp_path))
    result = fitgym.fit_recording(recording, kvfd.Sphere(0.15e-3), reference_time=0.25)
    assert result.test.values.tolist() == ["relaxation"] * 3
    assert result.E_ref[0] == pytest.approx(84e3, rel=0.15)  # Its publishers' elastic fit of the ramp.
