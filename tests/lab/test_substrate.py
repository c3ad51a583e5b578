from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from raw_curves import write_jpk
from thin_maps import RADIUS, thin_map

import fitgym
from fitgym import kvfd

SPHERE = ["--probe", "sphere", "--radius", f"{RADIUS}m", "--reference-time", "0.2s", "--plots", "1"]


@pytest.fixture(scope="module")
def cell():
    return thin_map(np.random.default_rng(0), 5)


def covered(table, truth):
    return (table.E_ref_low < truth) & (truth < table.E_ref_high)


def test_the_substrate_gives_each_pixel_its_thickness(command, cell):
    write_jpk("m.jpk-force-map", cell.curves, grid=(5, 5))
    assert command("fit", "m.jpk-force-map", *SPHERE, "--thickness", "AUTO", "--out", "out")[0] == 0
    table = pd.read_csv("out/fits.csv")
    soft = cell.thickness > 0
    assert (table.message == "the pixel is bare substrate").tolist() == (~soft).tolist()
    assert table.thickness[soft].tolist() == pytest.approx(cell.thickness[soft], rel=0.03)
    assert table.E_ref[soft].tolist() == pytest.approx([cell.modulus] * soft.sum(), rel=0.1)
    assert np.isfinite(tifffile.imread("out/m.map/E_ref.tif")).sum() == soft.sum()


@pytest.mark.parametrize("shows_substrate", [True, False])
def test_without_a_thickness_no_row_misleads(tmp_path, cell, shows_substrate):
    pixels = {number: curve for number, curve in cell.curves.items() if shows_substrate or cell.thickness[number] > 0}
    write_jpk(tmp_path / "m.jpk-force-map", pixels, grid=(5, 5))
    result = fitgym.fit_recording(fitgym.read(tmp_path / "m.jpk-force-map"), kvfd.Sphere(RADIUS), reference_time=0.2)
    usable = result.where(result.status.isin(["ok", "tau-unidentified"]), drop=True)
    assert usable.sizes["curve"] >= 7
    assert (usable.E_ref > 1.2 * cell.modulus).all()
    assert covered(usable, cell.modulus).all()


def test_a_map_without_substrate_has_no_automatic_thickness(command, cell):
    write_jpk("m.jpk-force-map", {n: curve for n, curve in cell.curves.items() if cell.thickness[n] > 0}, grid=(5, 5))
    code, output = command("fit", "m.jpk-force-map", *SPHERE, "--thickness", "auto", "--out", "out")
    assert (code, "no bare substrate" in output, Path("out/m.map").exists()) == (1, True, False)


def test_a_hard_spot_in_a_thick_sample_is_no_substrate(tmp_path):
    flat = thin_map(np.random.default_rng(1), 5, is_layer=False)
    write_jpk(tmp_path / "m.jpk-force-map", flat.curves, grid=(5, 5))
    result = fitgym.fit_recording(fitgym.read(tmp_path / "m.jpk-force-map"), kvfd.Sphere(RADIUS), reference_time=0.2)
    assert not any("substrate" in text or "the map" in text for text in result.message.values)
