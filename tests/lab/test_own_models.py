"""`fitgym fit --model file.py:name`."""

import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import tifffile
import xarray as xr

import fitgym

SOURCE = """
import numpy as np
import fitgym

def decay(t, height, rate):
    return height * np.exp(-rate * t)

model = fitgym.Model(decay, np.linspace(0, 3.75, 16), {"height": (0.1, 5), "rate": (0.05, 10, "log")})
"""
T = np.linspace(0, 3.75, 16)
TRUTHS = np.array([[1.0, 0.5], [2.0, 1.0], [3.0, 2.0]])
NOISE = np.random.default_rng(0).normal(0, 0.01, (3, 16))
CURVES = (TRUTHS[:, :1] * np.exp(-TRUTHS[:, 1:] * T) + NOISE).round(5)
NAMES = ["left", "middle", "right"]
COLUMNS = [["t", *NAMES], *np.column_stack([T, CURVES.T]).tolist()]
ROWS = [["well", *T], *([name, *curve] for name, curve in zip(NAMES, CURVES.tolist(), strict=True))]


@pytest.fixture
def model(command):
    Path("mine.py").write_text(SOURCE)
    scope = {}
    exec(SOURCE, scope)
    return scope["model"]


@pytest.fixture
def fit(command, model):
    return lambda *arguments: command("fit", *arguments, "--model", "mine.py:model", "--out", "out")


def text(rows, separator=",", mark="."):
    return "".join(separator.join(str(cell).replace(".", mark) for cell in row) + "\n" for row in rows)


def estimates():
    return pd.read_csv("out/fits.csv")[["height", "rate"]].to_numpy()


FORMS = {
    "columns": text(COLUMNS),
    "rows": text(ROWS),
    "decimal commas": text(COLUMNS, ";", ","),
    "rows with decimal commas": text(ROWS, ";", ","),
    "spaces and decimal commas": text(COLUMNS, " ", ","),
    "tabs": text(COLUMNS, "\t"),
    "a title and empty rows": "Plate 7, read at 20 C\n,,,\n" + text(COLUMNS).replace("\n", "\n\n"),
    "a unit and capitals": text(COLUMNS).replace("t,", "T (s),", 1),
    "a row of units": text([COLUMNS[0], ["s", "V", "V", "V"], *COLUMNS[1:]]),
    "another name for x": text(COLUMNS).replace("t,", "delay,", 1),
    "NumPy's header": "# " + text(COLUMNS, " "),
    "x last": text([[*row[1:], row[0]] for row in COLUMNS]),
    "an empty first column": text([["", *row] for row in COLUMNS]),
    "a separator at the end": text([[*row, ""] for row in COLUMNS]),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_table_gives_what_python_gives(fit, model, form):
    Path("curves.csv").write_text(FORMS[form])
    assert fit("curves.csv", "--plots", "0")[0] == 0
    table = pd.read_csv("out/fits.csv")
    expected = fitgym.fit(model, CURVES).to_dataframe()
    assert table["name"].tolist() == NAMES
    assert np.allclose(table[list(model.number_names)], expected[list(model.number_names)], rtol=1e-9)
    assert np.allclose(estimates(), TRUTHS, rtol=0.03)


def test_curves_may_be_named_by_numbers_or_not_at_all(fit):
    Path("a.csv").write_text(text([["t", 10, 20, 30], *COLUMNS[1:]]))
    Path("b.csv").write_text(text(COLUMNS[1:]))
    assert fit("a.csv", "b.csv")[0] == 0
    assert pd.read_csv("out/fits.csv")["name"].tolist() == ["10", "20", "30", "column 2", "column 3", "column 4"]
    assert np.allclose(estimates(), np.tile(TRUTHS, (2, 1)), rtol=0.03)
    assert Path("out/fits.png").exists()


def test_a_tables_own_x_is_used_only_under_the_name_of_x(fit):
    slower = [[2 * row[0], *row[1:]] for row in COLUMNS[1:-3]]
    Path("named.csv").write_text(text([COLUMNS[0], *slower]))
    Path("unnamed.csv").write_text(text([["dose", *NAMES], *slower]))
    status, output = fit("named.csv", "unnamed.csv")
    assert status == 1
    assert "unnamed.csv: failed: the table has no x" in output
    assert np.allclose(estimates()[:3], TRUTHS / [1, 2], rtol=0.03)


def test_an_empty_cell_is_left_out_of_its_own_curve_only(fit, model):
    rows = [list(row) for row in COLUMNS]
    rows[1][2] = rows[5][2] = ""
    for row in rows[3:]:
        row[3] = "NaN"
    Path("curves.csv").write_text(text(rows))
    status, output = fit("curves.csv")
    assert status == 1
    assert "right: failed: 2 parameters need at least 3 samples" in output
    kept = ~np.isin(np.arange(16), [0, 4])
    shorter = fitgym.fit(fitgym.Model(model.f, T[kept], model.prior), CURVES[1, kept])
    assert estimates()[1] == pytest.approx([shorter["height"].item(), shorter["rate"].item()], rel=1e-3)
    assert estimates()[0, 1] == pytest.approx(fitgym.fit(model, CURVES[0])["rate"].item())


def test_each_sheet_of_a_workbook_is_read(fit):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    for name, rows in [("one", COLUMNS), ("two", ROWS)]:
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save("curves.xlsx")
    assert fit("curves.xlsx")[0] == 0
    assert pd.read_csv("out/fits.csv")["name"].tolist()[2:4] == ["one right", "two left"]
    assert np.allclose(estimates(), np.tile(TRUTHS, (2, 1)), rtol=0.03)


STACK = np.tile(CURVES, (4, 1, 1))
WRITERS = {
    "last.npy": lambda path: np.save(path, STACK),
    "first.npy": lambda path: np.save(path, STACK.transpose(2, 0, 1)),
    "pages.tif": lambda path: tifffile.imwrite(path, STACK.transpose(2, 0, 1), photometric="minisblack"),
    "named.nc": lambda path: xr.DataArray(STACK, {"t": T}, ["y", "x", "t"]).transpose("y", "t", "x").to_netcdf(path),
    "other.nc": lambda path: xr.DataArray(STACK, {"b": ("b", T, {"units": "s/mm2"})}, ["y", "x", "b"]).to_netcdf(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_stack_gives_an_image_of_each_parameter(fit, model, name):
    WRITERS[name](name)
    assert fit(name)[0] == 0
    assert np.allclose(tifffile.imread("out/rate.tif"), fitgym.fit(model, STACK)["rate"], rtol=1e-6)
    assert np.allclose(estimates(), np.tile(TRUTHS, (4, 1)), rtol=0.03)


def test_a_lost_frame_is_left_out_even_when_pooling(fit):
    stack = STACK + np.random.default_rng(1).normal(0, 0.01, STACK.shape)
    stack[..., 3] = np.nan
    np.save("a.npy", stack)
    assert fit("a.npy", "--pool", "1")[0] == 0
    assert np.allclose(estimates(), np.tile(TRUTHS, (4, 1)), rtol=0.05)


def test_stacks_that_do_not_suit_the_model_are_refused(fit):
    np.save("short.npy", STACK[..., :9])
    np.save("square.npy", np.tile(CURVES, (16, 1, 1)))
    xr.DataArray(STACK, {"t": 2 * T}, ["y", "x", "t"]).to_netcdf("slow.nc")
    assert "16 samples, but the stack's have 9" in fit("short.npy")[1]
    assert "--time-axis" in fit("square.npy")[1]
    assert "is not the model's x" in fit("slow.nc")[1]
    assert "--probe is for a viscoelastic model" in fit("square.npy", "--probe", "plate")[1]
    assert not Path("out/fits.csv").exists()


def test_a_changed_model_does_not_replace_results_unasked(fit):
    Path("curves.csv").write_text(FORMS["columns"])
    assert fit("curves.csv")[0] == fit("curves.csv")[0] == 0
    Path("mine.py").write_text(SOURCE.replace("-rate * t", "-2 * rate * t"))
    assert "holds earlier results" in fit("curves.csv")[1]
    assert fit("curves.csv", "--overwrite")[0] == 0
    assert np.allclose(estimates(), TRUTHS / [1, 2], rtol=0.03)


def test_rows_of_a_table_that_has_left_its_folder_are_not_dropped_unasked(fit, command):
    Path("plates").mkdir()
    for name in "ab":
        Path(f"plates/{name}.csv").write_text(FORMS["columns"])
        assert fit("plates", "--plots", "0")[0] == 0
    Path("plates/a.csv").unlink()
    assert "holds earlier results" in fit("plates")[1]
    assert "holds earlier results" in command("fit", "plates", "--out", "out")[1]
    assert len(estimates()) == 6


def test_the_settings_repeat_a_run_from_another_folder(fit, command, monkeypatch):
    Path("curves.csv").write_text(FORMS["columns"])
    fit("curves.csv")
    first = estimates()
    shutil.copytree("out", "elsewhere/old")
    monkeypatch.chdir("elsewhere")
    assert command("fit", "--settings", "old/settings.json", "--out", "out")[0] == 0
    assert np.array_equal(estimates(), first)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("mine.py:decay", "must be a fitgym.Model"), ("mine.py:other", "defines no 'other'"), ("no.py:a", "no.py")],
)
def test_a_name_that_is_no_model_is_explained(command, model, name, cause):
    Path("curves.csv").write_text(FORMS["columns"])
    status, output = command("fit", "curves.csv", "--model", name, "--out", "out")
    assert status != 0
    assert cause in output
