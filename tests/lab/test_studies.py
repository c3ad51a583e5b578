import os
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fitgym
from fitgym import kvfd

SPHERE = ["--probe", "sphere", "--radius", "2um", "--plots", "0"]


def write_curve(name, modulus, duration=4):
    times = np.arange(0, 80) / 80 * duration
    force = kvfd.Relaxation(kvfd.Sphere(2e-6), 0.2e-6, 1, times).response([modulus, 0.25, 2])
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    table = np.column_stack([times, 0.2 * np.minimum(times, 1), force * 1e9])
    np.savetxt(name, table, delimiter=",", header="time (s),depth (um),force (nN)")


def simulated_fits(rng, ratio):
    """Cells vary three times as much as their curves, and groups differ in size and in spread."""
    rows = []
    for group, cells, spread, scale in (("control", 6, 0.3, 1.0), ("drug", 9, 0.45, ratio)):
        for cell in range(cells):
            moduli = scale * np.exp(rng.normal(0, spread) + rng.normal(0, 0.1, rng.integers(2, 12)))
            alpha = rng.normal(0.2, 0.03)
            rows += [(group, cell, "ok", modulus, rng.normal(alpha, 0.01)) for modulus in moduli]
    return pd.DataFrame(rows, columns=["group", "replicate", "status", "E_ref", "alpha_ref"])


def test_the_replicate_is_the_unit():
    fits = simulated_fits(np.random.default_rng(0), 1.5)
    contrast = fitgym.compare_groups(fits).contrasts.iloc[0]
    medians = np.log(fits.E_ref).groupby([fits.group, fits.replicate]).median()
    welch = stats.ttest_ind(medians["drug"], medians["control"], equal_var=False)
    assert (contrast.group, contrast.E_ref_p) == ("drug", pytest.approx(welch.pvalue))
    assert np.log([contrast.E_ref_ratio_low, contrast.E_ref_ratio_high]) == pytest.approx(welch.confidence_interval())
    assert fitgym.compare_groups(pd.concat([fits] * 9)).contrasts.E_ref_p[0] == pytest.approx(welch.pvalue)


def test_holm_s_p_values_and_groups_that_cannot_be_compared():
    rng = np.random.default_rng(1)
    fits = pd.concat([simulated_fits(rng, 3), simulated_fits(rng, 2).query("group == 'drug'").assign(group="other")])
    contrasts = fitgym.compare_groups(fits).contrasts.sort_values("E_ref_p")
    assert contrasts.E_ref_p_holm.tolist() == pytest.approx(
        np.maximum.accumulate(contrasts.E_ref_p * [3, 2, 1]).clip(0, 1).tolist()
    )
    mixed = fitgym.compare_groups(fits.assign(modulus_kind=np.where(fits.group == "other", "shear", "young"))).contrasts
    assert mixed.E_ref_ratio.isna().tolist() == [False, True, True]
    assert fitgym.compare_groups(fits[fits.replicate == 0]).contrasts.E_ref_p.isna().all()
    with pytest.raises(ValueError, match="several reference times"):
        fitgym.compare_groups(fits.assign(t_ref=np.arange(len(fits))))


@pytest.mark.parametrize(("layout", "replicates"), [("{}/cell{}/{}.csv", 2), ("{}/{}-{}.csv", 4)])
def test_folders_make_a_study_with_one_reference_time(command, layout, replicates):
    for group, scale in (("blebbistatin", 0.5), ("Control", 1)):
        for cell in (1, 2):
            for curve in (1, 2):
                write_curve(f"data/{layout.format(group, cell, curve)}", 1000 * scale * cell, duration=3 * cell + curve)
    Path("data/Control/cell1").mkdir(exist_ok=True)
    Path("data/Control/cell1/bad.csv").write_text("nothing")
    code, output = command("fit", "data", *SPHERE, "--out", "data/out")
    assert (code, "blebbistatin is 0.5 times as stiff as Control" in output) == (1, True)
    groups = pd.read_csv("data/out/groups.csv")
    assert list(groups)[:9] == [
        "group",
        "replicates",
        "curves",
        *(n + e for n in ("E_ref", "alpha_ref") for e in ("", "_low", "_high")),
    ]
    assert groups[["replicates", "curves", "left_out"]].to_numpy().tolist() == [[replicates, 4, 1], [replicates, 4, 0]]
    assert groups.reasons[0].startswith("1: no header")
    assert pd.read_csv("data/out/fits.csv").t_ref.nunique() == 1
    assert command("fit", "data", *SPHERE, "--out", "data/out")[1].count("failed:") == 1  # Results are no input.


def test_a_table_describes_a_study_and_its_missing_files_get_rows(command):
    for number in range(1, 5):
        write_curve(f"raw/day1/c{number}.csv", 1000 * number)
    table = (
        "My study\n\nFile;Group;Replicate\nc1;old;a\nraw\\day1\\c2.csv;Old;b\nraw/*/c[34].csv;=new;\nlost.csv;old;c\n"
    )
    Path("study.csv").write_text(table, "utf-8-sig")
    assert command("fit", "study.csv", *SPHERE, "--out", "out")[0] == 1
    groups = pd.read_csv("out/groups.csv")
    assert groups[["group", "replicates", "failed"]].to_numpy().tolist() == [["old", 2, 1], ["'=new", 2, 0]]
    assert pd.read_csv("out/contrasts.csv").E_ref_ratio[0] == pytest.approx(np.sqrt(6), rel=1e-3)


def test_linked_folders_and_broken_links_get_rows(command):
    write_curve("elsewhere/a.csv", 1000)
    Path("data").mkdir()
    Path("data/linked").symlink_to("../elsewhere")
    Path("data/loop").symlink_to(".")
    Path("data/broken").symlink_to("../gone")
    command("fit", "data", *SPHERE, "--out", "out")
    assert pd.read_csv("out/fits.csv")[["file", "status"]].to_numpy().tolist() == [
        ["data/broken", "failed"],
        ["data/linked/a.csv", "ok"],
    ]


@pytest.fixture
def browser(tmp_path):
    programs = [shutil.which(name) for name in ("chromium", "chromedriver")]
    if not all(programs):
        pytest.skip("Chromium and its driver are not installed")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = programs[0]
    for flag in (
        "headless",
        "disable-gpu",
        "disable-background-networking",
        "disable-component-update",
        "no-first-run",
    ):
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(programs[1])) as driver:
        yield driver


def test_the_example_s_report_in_a_browser(command, browser):
    assert command("example", "study")[0] == 0
    shutil.copy(
        "study/control/cell-1/simulated-1.csv", "study/control/cell-1/<img src=x onerror=document.write(1)>.csv"
    )
    Path("study/treated/cell-1/bad.csv").write_text("time (s),depth (</script>),force (nN)\n1,2,3\n")
    command(
        "fit", "study", "--probe", "sphere", "--radius", "5um", "--reference-time", "1s", "--plots", "3", "--out", "out"
    )
    contrast = pd.read_csv("out/contrasts.csv").iloc[0]
    assert 1 < contrast.E_ref_ratio_low < 1.54 < contrast.E_ref_ratio_high
    browser.get(Path("out/report.html").absolute().as_uri())

    def column(title):
        titles = [each.text for each in browser.find_elements("css selector", "#titles th")]
        cells = f"#rows td:nth-child({titles.index(title) + 1})"
        return browser.execute_script(
            f"return [...document.querySelectorAll('{cells}')].map(c => c.firstChild?.textContent)"
        )

    assert browser.find_element("class name", "answer").text.startswith("treated is 1.4")
    assert [each.text for each in browser.find_elements("tag name", "h2")][-3:-1] == ["Typical fits", "The worst fits"]
    for _ in range(2):
        browser.find_element("xpath", "//button[text()='E_ref (Pa)']").click()
    moduli = [float(text.replace(",", "")) for text in column("E_ref (Pa)")[:-1]]
    assert (len(moduli), moduli) == (49, sorted(moduli, reverse=True))
    browser.find_element("id", "search").send_keys("ONERROR control")
    assert column("File") == ["study/control/cell-1/<img src=x onerror=document.write(1)>.csv"]
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert browser.get_log("browser") == []


def test_the_tutorial_runs_as_written(command):
    text = (Path(__file__).parents[2] / "docs/tutorials/study.md").read_text("utf-8")
    output = "".join(
        command(*line.split(), *["--plots", "0"] * (" --out" in line))[1]
        for line in re.findall("^fitgym (.*--out.*|example.*)", text, re.M)
    )
    assert re.search("^treated is .*", text, re.M)[0] in output
    exec(re.search("```py\n(.*?)```", text, re.S)[1])
