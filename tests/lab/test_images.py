from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import tifffile
import xarray as xr
from matplotlib.figure import Figure
from PIL import Image

import fitgym
from fitgym import kvfd
from fitgym.estimation import blocks
from fitgym.experiments.dqmp_paper import measurements
from fitgym.lab import image_files
from fitgym.lab.stacks import slabs

TEST = kvfd.Creep(kvfd.Plate(), 800, 0.25, np.arange(1, 51) / 10)
OPTIONS = ["--probe", "plate", "--test", "creep", "--load", "0.8kPa", "--ramp", "250ms", "--out", "out"]
FRAMES = ["--frame-time", "0.1s"]
INCLUSION = np.hypot(*(np.mgrid[:14, :20] - np.array([6, 13])[:, None, None])) < 2.1
TRUTH = np.where(INCLUSION[..., None], [9e3, 0.4, 1.0], [6e3, 0.3, 1.0])
STRAIN = (TEST.response(TRUTH) + 1e-3 * np.random.default_rng(0).standard_normal((14, 20, 50))).astype(np.float32)


@pytest.fixture(scope="module")
def plain():
    return fitgym.fit(TEST, STRAIN)


def test_pooling_halves_the_error_and_keeps_a_small_inclusion(plain):
    pooled = fitgym.fit(TEST, STRAIN, pool=4)
    for where in (INCLUSION, ~INCLUSION):
        before, after = (np.abs(result.alpha.values - TRUTH[..., 1])[where].mean() for result in (plain, pooled))
        assert after < 0.5 * before
    assert np.array_equal(pooled.E_ref > 1.2 * pooled.E_ref.median(), INCLUSION)


def test_bad_pixels_never_spoil_their_neighbours():
    spoilt, absent = STRAIN.copy(), STRAIN.copy()
    spoilt[2, 2], spoilt[2, 3], spoilt[3, 2, 7], spoilt[3, 3, 9] = np.nan, 0, np.nan, np.inf
    spoilt[4, 2], absent[2:4, 2:4], absent[4, 2] = np.random.default_rng(0).standard_normal(50), np.nan, np.nan
    ours, expected = (fitgym.fit(TEST, image, pool=2) for image in (spoilt, absent))
    sound = (expected.status != "failed").values
    assert (ours.status[2:4, 2:4] == "failed").all()
    assert sound.sum() == sound.size - 5
    assert np.array_equal(ours.alpha.values[sound], expected.alpha.values[sound])


@pytest.mark.parametrize("pool", [0, 3])
def test_blocks_threads_and_dask_chunks_change_nothing(pool, monkeypatch):
    labelled = xr.DataArray(np.stack([STRAIN, STRAIN[::-1]]), {"x": np.arange(20) / 5}, ("day", "y", "x", "time"))
    whole = fitgym.fit(TEST, labelled, pool=pool)
    lazy = fitgym.fit(TEST, labelled.chunk(day=1, y=5, x=8, time=20).transpose("time", ...), pool=pool)
    monkeypatch.setattr(blocks, "_BLOCK_SAMPLES", 1)
    assert isinstance(lazy.status.data, da.Array)
    assert (whole.alpha.dims, whole.x[1]) == (("day", "y", "x"), 0.2)
    xr.testing.assert_allclose(lazy.compute(), whole, rtol=1e-9)
    xr.testing.assert_allclose(fitgym.fit(TEST, labelled, pool=pool, threads=2), whole, rtol=1e-9)


def test_a_dask_array_is_not_read_until_asked():
    def unreadable(block):
        raise OSError("read too soon")

    result = fitgym.fit(TEST, da.from_array(STRAIN, (7, 20, 50)).map_blocks(unreadable, meta=STRAIN))
    with pytest.raises(OSError, match="too soon"):
        result.compute()


def test_regions_are_compared_with_honest_p_values(plain):
    table = fitgym.compare_regions(plain, ~INCLUSION, INCLUSION).loc["alpha"]
    assert (table.pixels_2, table.p_value < 1e-6) == (13, True)
    assert table.difference_low < 0.1 < table.difference_high
    same = TEST.response([6e3, 0.3, 1]) + 1e-3 * np.random.default_rng(0).standard_normal((30, 20, 20, 50))
    pooled, left = fitgym.fit(TEST, same, "least-squares", pool=2), np.mgrid[:20, :20][1] < 10
    p_values = [fitgym.compare_regions(pooled.isel(dim_0=i), left, ~left).p_value["alpha"] for i in range(30)]
    assert np.mean(np.array(p_values) < 0.05) < 0.15
    with pytest.raises(ValueError, match="overlap"):
        fitgym.compare_regions(plain, INCLUSION, INCLUSION)


def test_pictures_mask_what_the_data_leave_open(plain):
    result = plain.copy(deep=True)
    result.status[:] = "ok"
    result.status[0, :3] = ["tau-unidentified", "poor-fit", "failed"]
    shown = [axes.images[-1].get_array() for axes in fitgym.plot_images(result).axes[:5]]
    assert [np.flatnonzero(image.mask).tolist() for image in shown] == [[1, 2], [1, 2], [1, 2], [0, 1, 2], [0, 1, 2]]


def write_pages(path):
    for frame in np.moveaxis(STRAIN, -1, 0):
        tifffile.imwrite(path, frame, append=True)


def write_calibrated(path):
    calibration = {
        "cf": 0,
        "c0": -2.0,
        "c1": 0.5,
        "vunit": "%",
        "finterval": 1000 * TEST.times[0],
        "tunit": "ms",
        "axes": "TYX",
    }
    tifffile.imwrite(path, np.moveaxis(200 * STRAIN + 4, -1, 0), imagej=True, metadata=calibration)


def write_ome(path):
    tifffile.imwrite(path, np.moveaxis(STRAIN, -1, 0), metadata={"axes": "TYX", "TimeIncrement": TEST.times[0]})


def write_netcdf(path):
    time = ("time", 1000 * TEST.times, {"units": "ms"})
    strain = xr.DataArray(100.0 * STRAIN.astype(float), {"time": time}, ("y", "x", "time"), attrs={"units": "%"})
    strain.transpose("time", ...).to_dataset(name="strain").to_netcdf(path)


@pytest.mark.parametrize(
    ("name", "write", "options"),
    [
        ("a.npy", lambda path: np.save(path, STRAIN), FRAMES),
        ("a.npy", lambda path: np.save(path, np.asfortranarray(STRAIN.astype(">f8"))), FRAMES),
        ("a.npy", lambda path: np.save(path, np.moveaxis(STRAIN, -1, 0).copy()), [*FRAMES, "--time-axis", "first"]),
        ("a.npy", lambda path: np.save(path, np.insert(STRAIN, 0, np.nan, axis=2)), [*FRAMES, "--first-frame", "0s"]),
        ("a.TIF", lambda path: tifffile.imwrite(path, np.moveaxis(STRAIN, -1, 0), imagej=True, byteorder=">"), FRAMES),
        ("a.tiff", lambda path: tifffile.imwrite(path, np.moveaxis(STRAIN, -1, 0), compression="zlib"), FRAMES),
        ("a.tif", write_pages, FRAMES),
        ("a.tif", lambda path: tifffile.imwrite(path, np.moveaxis(STRAIN, -1, 0), compression="lzw"), FRAMES),
        (
            "a.tif",
            lambda path: tifffile.imwrite(path, STRAIN, photometric="minisblack", metadata={"axes": "YXT"}),
            FRAMES,
        ),
        ("a.tif", write_calibrated, []),
        ("a.ome.tif", write_ome, []),
        ("a.nc", write_netcdf, []),
    ],
)
def test_every_kind_of_stack_gives_the_same_images(command, plain, name, write, options, monkeypatch):
    write(name)
    monkeypatch.setattr(image_files, "plot_images", lambda *_: Figure())
    assert command("fit", name, *OPTIONS, *options)[0] == 0
    with xr.open_dataset("out/fits.nc") as result:
        assert result.alpha.values == pytest.approx(plain.alpha.values, rel=1e-4)
        assert np.array_equal(result.status, plain.status)


def test_a_stack_gives_tiffs_a_table_an_overlay_and_a_comparison(command):
    np.save("a.npy", STRAIN)
    Image.fromarray(INCLUSION.astype(np.uint8) + 1).save("regions.png")
    extras = ["--pool", "2", "--pixel-size", "0.2mm", "--background", "regions.png", "--regions", "regions.png"]
    assert command("fit", "a.npy", *OPTIONS, *FRAMES, *extras)[0] == 0
    assert {"E_ref_low.tif", "status.tif", "images.png", "settings.json"} < {
        path.name for path in Path("out").iterdir()
    }
    with tifffile.TiffFile("out/alpha.tif") as file:
        alpha = file.asarray()
        assert (file.is_imagej, alpha.dtype, file.pages[0].resolution[0]) == (True, np.float32, pytest.approx(1 / 200))
    table = pd.read_csv("out/fits.csv")
    assert alpha[table.row, table.column] == pytest.approx(table.alpha.values)
    assert pd.read_csv("out/regions.csv", index_col=0).difference["alpha"] == pytest.approx(0.1, abs=0.02)
    assert command("fit", "a.npy", *OPTIONS, *FRAMES)[0] == 2


def test_an_interrupted_run_leaves_the_earlier_result_whole(command, monkeypatch):
    np.save("a.npy", STRAIN)
    command("fit", "a.npy", *OPTIONS, *FRAMES)
    before = {path: path.read_bytes() for path in Path("out").glob("[!.]*")}

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(image_files, "plot_images", interrupt)
    assert command("fit", "a.npy", *OPTIONS, *FRAMES, "--pool", "1", "--overwrite")[0] != 0
    assert {path: path.read_bytes() for path in Path("out").glob("[!.]*")} == before


def test_an_interrupted_stack_goes_on_from_its_last_slab(command, monkeypatch):
    np.save("a.npy", STRAIN)
    monkeypatch.setattr(image_files, "plot_images", lambda *_: Figure())
    monkeypatch.setattr(slabs, "_slab_height", lambda *_: len(STRAIN) // 4)
    calls = []

    def interrupted(*arguments, **options):
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return fitgym.fit(*arguments, **options)

    monkeypatch.setattr(slabs, "fit", interrupted)
    codes = [command("fit", "a.npy", *OPTIONS, *FRAMES, "--pool", "1")[0] for _ in range(2)]
    assert (codes, len(calls)) == ([130, 0], -(-len(STRAIN) // (len(STRAIN) // 4)) + 1)
    whole = fitgym.fit(TEST, STRAIN, pool=1)
    with xr.open_dataset("out/fits.nc") as result:
        assert result.E_ref_high.values == pytest.approx(whole.E_ref_high.values, rel=1e-9)
        assert np.array_equal(result.message, whole.message)


def test_a_cluster_gives_the_same_values(command, cluster, monkeypatch):
    np.save("a.npy", STRAIN)
    monkeypatch.setattr(slabs, "_slab_height", lambda *_: 5)
    assert command("fit", "a.npy", *OPTIONS, *FRAMES, "--pool", "1", "--scheduler", cluster[0])[0] == 0
    with xr.open_dataset("out/fits.nc") as result:
        assert result.E_ref_high.values == pytest.approx(fitgym.fit(TEST, STRAIN, pool=1).E_ref_high.values, rel=1e-9)


@pytest.mark.parametrize(
    ("name", "write", "options", "cause"),
    [
        ("a.npy", lambda path: np.save(path, STRAIN), [], "--frame-time"),
        ("a.npy", lambda path: np.save(path, STRAIN[0]), FRAMES, "rows, columns and time"),
        ("a.npy", lambda path: np.save(path, np.moveaxis(STRAIN, -1, 0)), FRAMES, "--time-axis"),
        ("a.npy", lambda path: np.save(path, STRAIN * np.nan), FRAMES, "nothing but NaN"),
        ("a.npy", lambda path: np.save(path, STRAIN), [*FRAMES, "--test", "relaxation", "--load", "1%"], "--unit"),
        ("a.npy", lambda path: np.save(path, STRAIN), [*FRAMES, "--load", "3um"], "no unit of stress"),
        ("a.npy", lambda path: np.save(path, np.array([[[print]]])), FRAMES, "cannot be read"),
        ("a.npy", lambda path: Path(path).write_text("text"), FRAMES, "cannot be read"),
        ("a.tif", lambda path: Path(path).write_text("text"), FRAMES, "cannot be read"),
        ("a.tif", lambda path: tifffile.imwrite(path, np.ones((9, 9, 3), np.uint8)), FRAMES, "grey image"),
        ("a.tif", lambda path: tifffile.imwrite(path, (1e5 * STRAIN.T).astype(np.uint16)), FRAMES, "no plain strain"),
        ("a.nc", lambda path: Path(path).write_text("text"), FRAMES, "no NetCDF"),
    ],
)
def test_a_bad_stack_names_its_cause(command, name, write, options, cause):
    write(name)
    code, output = command("fit", name, *OPTIONS, *options)
    assert code == 2
    assert cause in output
    assert not any(Path("out").iterdir())


def test_reproduce_dqmp_sets_the_paper_and_the_bound_beside_each_method(command, monkeypatch):
    monkeypatch.setattr(measurements, "TABLE_CURVES", 10)
    monkeypatch.setattr(measurements, "RANDOM_CURVES", 200)
    assert command("reproduce", "dqmp", "--out", "out")[0] == 0
    table = pd.read_csv("out/table_2.csv").set_index(["test", "noise", "method"]).tau.unstack()
    assert set(table) == {"paper's DQMP", "bound", *measurements.METHODS}
    assert table.loc[("relaxation", "gaussian"), "bound"] == pytest.approx(279 * 0.798, abs=1)
    assert (table.xs("none", level="noise")[list(measurements.METHODS)] < 0.01).all(axis=None)
    errors = pd.read_csv("out/statistics.csv").pivot(index="test", columns="method", values="box_error")
    assert (errors["bayes"] < errors["least-squares"]).all()
