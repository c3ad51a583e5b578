import gzip
import itertools
import json
import struct
import zipfile
from dataclasses import replace
from pathlib import Path

import hypothesis
import numpy as np
import openpyxl
import pandas as pd
import pytest
import tifffile
import xarray as xr
from hypothesis import strategies as st
from raw_curves import pieces, simulate, write_jpk

import fitgym
from fitgym import kvfd
from fitgym.common import executors
from fitgym.lab import curve_fits
from fitgym.lab.probe_choice import ProbeChoice
from fitgym.lab.raw import batch, files
from fitgym.lab.readers import curves

SPHERE = ["--probe", "sphere", "--radius", "5um", "--reference-time", "0.3s"]
THETA = [2e3, 0.3, 0.5]
MODULUS = kvfd.relaxation_modulus(THETA, 0.3)


def made(scale=1.0):
    theta = [THETA[0] * scale, *THETA[1:]]
    return simulate(np.random.default_rng(3), "load-unload", 0, 1e-3, baseline=0.6, theta=theta)[0]


CURVE = made()


def rows_of(*columns, separator=","):
    return "".join(separator.join(f"{value:.9e}" for value in row) + "\n" for row in zip(*columns, strict=True))


def jpk_text(curve=CURVE, position="measuredHeight", clock="seriesTime", unit="N"):
    text = ""
    for kind, time, height, force in pieces(curve):
        deflection = force / curve.spring_constant
        signal = {"N": force, "m": deflection, "V": deflection / 5e-8}[unit]
        text += f"# index: 0\n#\n# segment: {kind}\n# columns: {position} vDeflection {clock}\n# sensitivity: 5.0E-8\n"
        text += f"# springConstant: {curve.spring_constant}\n# units: m {unit} s\n#\n"
        time = time - time[0] * (clock == "time")
        text += rows_of(deflection * (position == "tipSampleSeparation") - height, signal, time, separator=" ") + "\n"
    return text


def optics11(curve=CURVE, x=1, y=1):
    top = f"Date\t12/05/2025\nScan (#)\t1\tX (#)\t{x}\tY (#)\t{y}\nk (N/m)\t{curve.spring_constant}\n"
    top += "Tip radius (um)\t5.000\nMax load (\N{MICRO SIGN}N)\t0.050\n\n"
    top += "Time (s)\tLoad (uN)\tIndentation (nm)\tCantilever (nm)\tPiezo (nm)\tAuxiliary\n"
    bent, zeros = curve.force / curve.spring_constant, 0 * curve.time
    return top + rows_of(curve.time, curve.force * 1e6, zeros, bent * 1e9, curve.position * 1e9, zeros, separator="\t")


def write_ibw(path):
    """An Igor binary wave of version 5."""
    data = np.array([CURVE.force / CURVE.spring_constant, CURVE.position], "<f8")
    ends = f"0,{CURVE.segments[1][1] - 1},{len(CURVE.time) - 1}"
    note = f"SpringConstant: {CURVE.spring_constant}\rIndexes: {ends}\rDirection: NaN,1,-1,\r".encode()
    labels = b"".join(name.ljust(32, b"\0") for name in (b"", b"Defl", b"ZSnsr"))
    header = bytearray(384)
    struct.pack_into("<hhiii", header, 0, 5, 0, 320 + data.nbytes, 0, len(note))
    struct.pack_into("<i", header, 40, len(labels))
    struct.pack_into("<ih", header, 76, data.size, 4)
    struct.pack_into("<4id", header, 132, data.shape[1], 2, 0, 0, 1 / 2048)
    header[216] = ord("s")
    path.write_bytes(bytes(header) + data.tobytes() + note + labels)


def write_xlsx(path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the gel"])
    sheet = book.create_sheet()
    for row in (["Gel 5"], [], ["Time (s)", "Tip position (\N{MICRO SIGN}m)", "Force (nN)"]):
        sheet.append(row)
    tip = CURVE.position - CURVE.force / CURVE.spring_constant
    for row in zip(CURVE.time, tip * 1e6, CURVE.force * 1e9, strict=True):
        sheet.append(row)
    book.save(path)


WRITERS = {
    "a.jpk-force": lambda path: write_jpk(path, {0: CURVE}),
    "floats.jpk-force": lambda path: write_jpk(path, {0: CURVE}, floats=True),
    "jpk.txt": lambda path: path.write_text(jpk_text()),
    "tip.txt": lambda path: path.write_text(jpk_text(position="tipSampleSeparation", clock="time"), newline="\r\n"),
    "volts.txt.gz": lambda path: path.write_bytes(gzip.compress(jpk_text(unit="V").encode())),
    "chiaro.txt": lambda path: path.write_text(optics11(), "cp1252"),
    "commas.txt": lambda path: path.write_text(optics11().replace(".", ","), "utf-16"),
    "a.ibw": write_ibw,
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_curve_and_takes_another_spring_constant(tmp_path, name):
    WRITERS[name](tmp_path / name)
    (curve,) = fitgym.read(tmp_path / name)
    assert (curve.measure, curve.spring_constant) == ("height", pytest.approx(CURVE.spring_constant))
    assert curve.time == pytest.approx(CURVE.time, abs=1e-3)
    assert curve.position * 1e6 == pytest.approx(CURVE.position * 1e6, abs=1e-5)
    assert curve.force * 1e9 == pytest.approx(CURVE.force * 1e9, abs=1e-4)
    assert curve.segments in (CURVE.segments, ())
    (stiffer,) = fitgym.read(tmp_path / name, spring_constant=2 * CURVE.spring_constant)
    assert stiffer.force * 1e9 == pytest.approx(2e9 * curve.force)
    assert stiffer.position * 1e6 == pytest.approx(curve.position * 1e6)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    for name, write in (WRITERS | {"a.xlsx": write_xlsx}).items():
        write(folder / name)
    return folder


def test_a_folder_of_every_format_gives_one_answer_and_its_settings_repeat_it(command, samples):
    assert command("fit", str(samples), *SPHERE, "--plots", "1", "--out", "out")[0] == 0
    table = pd.read_csv("out/fits.csv")
    assert table.E_ref.tolist() == pytest.approx([MODULUS] * (len(WRITERS) + 1), rel=0.02)
    assert command("fit", "--settings", "out/settings.json", "--out", "again")[0] == 0
    assert Path("again/fits.csv").read_bytes() == Path("out/fits.csv").read_bytes()
    assert command("fit", "--settings", "out/settings.json", "--radius", "20um", "--out", "wide")[0] == 0
    assert pd.read_csv("wide/fits.csv").E_ref.tolist() == pytest.approx(table.E_ref / 2, rel=1e-3)


@pytest.mark.parametrize(
    ("content", "cause"),
    [("[", "no settings file"), ({"format_version": 9}, "upgrade"), ({"options": {"files": [], "out": "x"}}, "'out'")],
)
def test_a_bad_settings_file_is_refused(command, content, cause):
    whole = {"format_version": 1, "options": {"files": []}}
    Path("s.json").write_text(content if isinstance(content, str) else json.dumps(whole | content))
    code, output = command("fit", "--settings", "s.json", "--out", "out")
    assert (code, cause in output) == (2, True)


@pytest.mark.parametrize("name", [*WRITERS, "a.xlsx"])
@hypothesis.settings(max_examples=12)
@hypothesis.given(seed=st.integers(0, 10**6))
def test_a_damaged_file_is_read_or_refused_and_never_crashes(samples, tmp_path_factory, name, seed):
    rng, content = np.random.default_rng(seed), bytearray((samples / name).read_bytes())
    for place in rng.integers(0, rng.choice([400, len(content)]), 3):
        content[place] = rng.integers(256)
    path = tmp_path_factory.mktemp("damaged") / name
    path.write_bytes(content[: rng.choice([len(content), rng.integers(len(content))])])
    settings = files.FileSettings(curve_fits.Fitting(ProbeChoice("sphere", 5e-6)))
    for values in files.fit_part(settings, files.Part(name, path)):
        row = dict(zip(settings.columns, values, strict=True))
        assert "broke down" not in row["message"]
        assert row["message"] if row["status"] == "failed" else row["E_ref"] > 0


@pytest.mark.parametrize(("calibrated", "needs"), [(1, "--spring-constant"), (0, "--sensitivity")])
def test_an_uncalibrated_curve_fails_until_it_is_given_a_calibration(command, calibrated, needs):
    write_jpk("a.jpk-force", {0: CURVE}, calibrated=calibrated)
    code, output = command("fit", "a.jpk-force", *SPHERE, "--out", "out")
    assert (code, needs in output) == (1, True)
    given = ["--spring-constant", f"{CURVE.spring_constant}N/m", "--sensitivity", "50nm/V"]
    assert command("fit", "a.jpk-force", *SPHERE, *given, "--plots", "0", "--out", "out")[0] == 0
    assert pd.read_csv("out/fits.csv").E_ref[0] == pytest.approx(MODULUS, rel=0.01)


def test_the_export_route_of_a_refused_format_works(command):
    Path("a.nid").write_bytes(b"[DataSet]")
    code, output = command("fit", "a.nid", *SPHERE, "--out", "out")
    assert (code, "'time (s),height (nm),force (nN)', and give --spring-constant" in output) == (1, True)
    Path("a.txt").write_text(
        "time (s),height (nm),force (nN)\n" + rows_of(CURVE.time, -1e9 * CURVE.position, 1e9 * CURVE.force)
    )
    assert command("fit", "a.txt", *SPHERE, "--spring-constant", f"{CURVE.spring_constant}N/m", "--out", "out")[0] == 0
    assert pd.read_csv("out/fits.csv").E_ref[0] == pytest.approx(MODULUS, rel=0.01)


def test_an_incomplete_serpentine_map_with_a_bad_curve_is_the_right_way_up(command):
    pixels = {number: made(number + 1.0) for number in (0, 1, 2, 3)} | {4: replace(CURVE, force=CURVE.force * 0)}
    write_jpk("m.jpk-force-map", pixels, grid=(2, 3))
    assert command("fit", "m.jpk-force-map", *SPHERE, "--plots", "2", "--out", "out")[0] == 1
    table = pd.read_csv("out/fits.csv")
    assert list(zip(table.row, table.column, strict=True)) == [(0, 0), (0, 1), (0, 2), (1, 2), (1, 1)]
    expected = MODULUS * np.array([[np.nan, np.nan, 4], [1, 2, 3]])
    assert tifffile.imread("out/m.map/E_ref.tif") == pytest.approx(expected, rel=0.01, nan_ok=True)
    with xr.open_dataset("out/m.map/fits.nc") as image:
        assert image.E_ref.sel(x=2.5, y=3, method="nearest") == pytest.approx(4 * MODULUS, rel=0.01)
        assert image.message.values[0, 0] == "not measured"
    assert len(list(Path("out").glob("*.fit.png"))) <= 2
    write_jpk("a.jpk-force", {0: CURVE})
    assert command("fit", "a.jpk-force", *SPHERE, "--out", "out", "--overwrite")[0] == 0
    assert {path.name for path in Path("out").glob("[!.]*")} == {
        "a.fit.png",
        "fits.csv",
        "report.html",
        "settings.json",
    }


def test_a_matrix_scan_is_a_map_with_its_repeats_and_its_summary_and_brings_its_probe(command):
    Path("scan").mkdir()
    for x, repeat in itertools.product((1, 2), repeat=2):
        Path(f"scan/{x}-{repeat}.txt").write_text(optics11(made(x), x=x), "cp1252")
    Path("scan/gel_S-1 E-eff vs XY position.txt").write_text("X (um)\tY (um)\tE[eff] (Pa)\n0\t0\t156\n")
    code, output = command("fit", "scan", "--plots", "0", "--out", "out")
    assert (code, "Passed over 1" in output, len(pd.read_csv("out/fits.csv"))) == (0, True, 4)
    image = tifffile.imread("out/scan.map/E_ref.tif")
    assert image[0, 1] / image[0, 0] == pytest.approx(2, rel=0.01)


def test_a_jpk_sample_lies_in_the_middle_of_its_interval(tmp_path):
    write_jpk(tmp_path / "a.jpk-force", {0: CURVE})
    assert fitgym.read(tmp_path / "a.jpk-force")[0].time[:2] == pytest.approx(np.array([0.5, 1.5]) / 2048)


def test_names_and_headers_stay_text_in_the_report(command):
    name = "<img src=x onerror=alert(1)>"
    write_jpk(f"{name}.jpk-force", {0: CURVE})
    Path("b.csv").write_text("time (s),depth (<script>),force (nN)\n1,2,3\n")
    assert command("fit", f"{name}.jpk-force", "b.csv", *SPHERE, "--zener", "--out", "out")[0] == 1
    page = Path("out/report.html").read_text()
    assert page.count("<script") == page.count("</script>") == 2
    assert name not in page
    assert "&lt;script&gt;" in page
    assert page.count("<img") == page.count(' src="data:image/png') == 1


def test_processes_and_a_cluster_give_the_rows_of_one_process(command, monkeypatch, cluster):
    rng = np.random.default_rng(0)
    write_jpk("m.jpk-force-map", {n: simulate(rng, "load-unload", baseline=1)[0] for n in range(6)}, grid=(2, 3))
    monkeypatch.setattr(files, "_PART", 1)
    monkeypatch.setattr(files, "_SMALL_MAP", 0)
    monkeypatch.setattr(executors, "_WORTH_SPREADING", 0)
    monkeypatch.setattr(batch, "_draw_maps", lambda *_: [])
    Path("elsewhere").mkdir()
    Path("m.jpk-force-map").rename("elsewhere/m.jpk-force-map")
    monkeypatch.chdir("elsewhere")  # The cluster's workers stay where they were.
    tables = []
    for options in (["--workers", "1"], ["--workers", "2"], ["--scheduler", cluster[0]]):
        command("fit", "m.jpk-force-map", *SPHERE[:4], "--plots", "0", *options, "--out", "out", "--overwrite")
        tables.append(pd.read_csv("out/fits.csv"))
    assert tables[0].t_ref.nunique() == 1
    for table in tables[1:]:
        pd.testing.assert_frame_equal(table, tables[0])


def test_an_interrupted_run_keeps_its_rows_under_another_name(command, monkeypatch):
    write_jpk("m.jpk-force-map", dict.fromkeys(range(3), CURVE), grid=(1, 3))
    monkeypatch.setattr(files, "_PART", 1)
    monkeypatch.setattr(files, "_SMALL_MAP", 0)
    analyse, calls = curve_fits.fit_curve, []

    def interrupted(*arguments):
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return analyse(*arguments)

    monkeypatch.setattr(curve_fits, "fit_curve", interrupted)
    assert command("fit", "m.jpk-force-map", *SPHERE, "--out", "out")[0] == 130
    assert [path.name for path in Path("out").glob("[!.]*")] == ["unfinished-fits.csv"]
    assert pd.read_csv("out/unfinished-fits.csv").curve.tolist() == [0, 1]
    assert command("fit", "m.jpk-force-map", *SPHERE, "--model", "sls", "--out", "out")[0] == 2
    assert command("fit", "m.jpk-force-map", *SPHERE, "--plots", "0", "--overwrite", "--out", "out")[0] == 0
    assert (len(calls), len(pd.read_csv("out/fits.csv")), Path("out/unfinished-fits.csv").exists()) == (4, 3, False)


@pytest.mark.parametrize("name", ["a.jpk-force", "volts.txt.gz", "a.xlsx", "a.ibw", "jpk.txt"])
def test_too_large_a_file_is_refused(samples, monkeypatch, name):
    monkeypatch.setattr(curves, "MAX_BYTES", 3000)
    with pytest.raises(ValueError, match="past the limit"):
        fitgym.read(samples / name)[0]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"encoder.scaling.multiplier", b"lost", "how its channel vDeflection is encoded"),
        (b"distance.base-calibration-slot=volts", b"distance.base-calibration-slot=force", "in a circle"),
    ],
)
def test_a_damaged_jpk_header_names_the_cause(samples, tmp_path, old, new, cause):
    with zipfile.ZipFile(samples / "a.jpk-force") as whole, zipfile.ZipFile(tmp_path / "a.jpk-force", "w") as damaged:
        for name in whole.namelist():
            damaged.writestr(name, whole.read(name).replace(old, new))
    with pytest.raises(ValueError, match=cause):
        fitgym.read(tmp_path / "a.jpk-force")[0]


@pytest.mark.parametrize(("place", "cause"), [(12, "shorter than its header says"), (136, "disagree")])
def test_an_igor_header_that_states_a_huge_size_is_refused(samples, tmp_path, place, cause):
    content = bytearray((samples / "a.ibw").read_bytes())
    struct.pack_into("<i", content, place, 2**31 - 1)
    (tmp_path / "a.ibw").write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        fitgym.read(tmp_path / "a.ibw")[0]


def test_too_large_a_grid_is_refused(tmp_path):
    write_jpk(tmp_path / "m.jpk-qi-data", {0: CURVE}, grid=(10**6, 3))
    with pytest.raises(ValueError, match="4,096 pixels"):
        fitgym.read(tmp_path / "m.jpk-qi-data")


def sphere(radius):
    return ["--probe", "sphere", "--radius", radius]


@pytest.mark.parametrize(
    ("pattern", "options", "kind", "t_ref", "modulus", "alpha", "status"),
    [
        ("rheosafm/AFM*", sphere("150nm"), "relaxation", 1, 6.32e5, 0.294, "ok"),
        ("afmformats/oocyte*/*0008*", sphere("10um"), "relaxation", 1, 469, 0.206, "poor-fit"),
        ("afmformats/*brain*", sphere("10um"), "creep", 1, 36.7, 0.156, "tau-unidentified"),
        ("afmformats/force-save*", sphere("18.64um"), "load-unload", 0.3, 129, 0.479, None),
        ("afmformats/*map2x2*", sphere("18.64um"), "load-unload", 0.08, 1640, 0.107, None),
        ("nanite/*mitotic*", sphere("10um"), "load-unload", 0.2, 1370, 0.101, None),
        ("pyfmrheo/map*", sphere("5um"), "load-unload", 0.02, 454, 0.388, None),
        ("pyfmreader/map*", sphere("5um"), "creep", 0.1, 185, 0.394, None),
        (
            "brandberg/*.ibw",
            ["--probe", "pyramid", "--angle", "22deg", "--end", "11s"],
            "creep",
            1,
            2.84e9,
            0.348,
            "poor-fit",
        ),
        (
            "rheos/Epi*",
            ["--probe", "plate", "--columns", "time (s),stress (Pa),strain", "--end", "135s"],
            "relaxation",
            1,
            1450,
            0.284,
            "poor-fit",
        ),
    ],
)
def test_published_curves_agree_with_reference_fits(
    shared_data, command, pattern, options, kind, t_ref, modulus, alpha, status
):
    file = str(next(shared_data.glob(pattern)))
    assert command("fit", file, *options, "--reference-time", f"{t_ref}s", "--plots", "0", "--out", "out")[0] == 0
    row = pd.read_csv("out/fits.csv").iloc[0]
    assert (row.test, row.E_ref) == (kind, pytest.approx(modulus, rel=0.15))
    assert row.alpha_low < alpha < row.alpha_high or row.alpha == pytest.approx(alpha, abs=0.05)
    assert row.status == status if status else row.status != "poor-fit"


def test_published_oocytes_are_poor_fits_that_the_zener_model_improves(shared_data, command):
    folder = str(shared_data / "afmformats/oocyte-cell1")
    assert command("fit", folder, *sphere("10um"), "--zener", "--plots", "0", "--out", "out")[0] == 0
    table = pd.read_csv("out/fits.csv")
    assert set(table.status) == {"poor-fit"}
    assert (table.r2_zener > table.r2).all()
    assert (table.better_model == "zener").mean() > 0.8


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("nanite/*map_bad*", "no contact"),
        ("nanite/*single_bad*", "cut short"),
        ("afmformats/*modified*", "no spring constant"),
        ("afmformats/*ntmdt*", "no time"),
    ],
)
def test_published_failures_name_their_cause(shared_data, command, pattern, cause):
    assert command("fit", str(next(shared_data.glob(pattern))), *SPHERE, "--out", "out")[0] == 1
    assert cause in pd.read_csv("out/fits.csv").message[0]


@pytest.mark.parametrize("pattern", ["pyfmrheo/map*", "afmformats/*map2x2*", "afmformats/*qi-data", "nanite/*mitotic*"])
def test_jpk_curves_are_those_of_afmformats(shared_data, pattern):
    from afmformats.formats.fmt_jpk.jpk_reader import ArchiveCache, JPKReader

    path = next(shared_data.glob(pattern))
    ours, theirs = fitgym.read(path), JPKReader(path)
    for index in {0, len(ours) - 1}:
        assert ours[index].force * 1e9 == pytest.approx(theirs.get_data("force", index) * 1e9)
        assert ours[index].time == pytest.approx(theirs.get_data("time", index), abs=ours[index].time[1] / 2)
    ArchiveCache.open_archives.pop(path).close()
    assert ours.grid is None or ours.place(len(ours) - 1).row < ours.grid.shape[0]


def test_published_load_unload_curves_determine_alpha_ref(shared_data):
    widths = []
    for pattern, radius, t_ref in [
        ("afmformats/force-save*", 18.64e-6, 0.3),
        ("afmformats/*map2x2*", 18.64e-6, 0.08),
        ("nanite/*mitotic*", 10e-6, 0.2),
        ("pyfmrheo/map*", 5e-6, 0.02),
    ]:
        curve = fitgym.read(next(shared_data.glob(pattern)))[0]
        result = fitgym.fit_recording(curve, kvfd.Sphere(radius), reference_time=t_ref)
        widths.append(float(result.alpha_ref_high - result.alpha_ref_low))
    assert np.median(widths) < 0.2  # Up to that width, a message says to rely on it.


def test_a_map_from_python_is_drawn_the_right_way_up(tmp_path):
    write_jpk(tmp_path / "m.jpk-force-map", {number: made(number + 1.0) for number in range(4)}, grid=(2, 2))
    result = fitgym.fit_recording(fitgym.read(tmp_path / "m.jpk-force-map"), kvfd.Sphere(5e-6), reference_time=0.3)
    image = fitgym.plot_images(result).axes[0].images[0].get_array()
    assert image.filled() == pytest.approx(MODULUS * np.array([[4, 3], [1, 2]]), rel=0.01)
