import numpy as np
import pytest

import fitgym

COUNT = 0.000375 * 40e-9  # Metres of deflection.
RAMP = 2e-6
SPRING = 0.1


def header(samples, length, version, sensor=False, hold=0, grid=None, old_names=False):
    deflection, scan = ("Deflection", "Zscan") if old_names else ("DeflSens", "Zsens")
    lines = ["*Force file list", f"Version: {version}", f"Start context: {'FVOL' if grid else 'FOL'}"]
    lines += ["*Scanner list", f"@Sens. {scan}: V 20.0 nm/V", "*Ciao scan list", "Scan Size: 4000 nm"]
    lines += [f"@Sens. {deflection}: V 40.0 nm/V", "@Sens. ZsensSens: V 1000.0 nm/V", "*Ciao force list"]
    lines += ["Forward vel.: 200", "Reverse vel.: 400", f"Hold Samples: {hold}", f"Hold Time: {hold / 10}"]
    lines += [f"force/line: {grid[1] if grid else 16}"]
    channels = [("Deflection Error", deflection, 0.000375), ("Height Sensor", "ZsensSens", 0.0001)][: 1 + sensor]
    for number, (name, sensitivity, step) in enumerate(channels):
        lines += ["*Ciao force image list", f"Data offset: {4096 + number * length}", f"Data length: {length}"]
        lines += ["Bytes/pixel: 2", f"Samps/line: {samples}", f"Spring {'c' if old_names else 'C'}onstant: {SPRING}"]
        lines += [f'@4:Image Data: S [x] "{name}"', f"@4:Z scale: V [Sens. {sensitivity}] ({step} V/LSB) 2.5 V"]
        lines += [f"@4:Ramp size: V [Sens. {scan}] (0.0067 V/LSB) 100.0 V"]
    if grid:
        lines += ["*Ciao image list", f"Data offset: {4096 + length}", f"Data length: {2 * grid[0] * grid[1]}"]
        lines += ["Bytes/pixel: 2", f"Samps/line: {grid[1]}", f"Number of lines: {grid[0]}"]
        lines += ['@2:Image Data: S [Height] "Height"', f"@2:Z scale: V [Sens. {scan}] (0.001 V/LSB) 65.536 V"]
    text = "".join(f"\\{line}\r\n" for line in [*lines, "*File list end"])
    return text.encode().ljust(4096, b"\0")


def counts(samples):
    """Of a ramp, from its deepest point."""
    return 500 + np.maximum(samples // 2 - np.arange(samples), 0) ** 2


def read(tmp_path, stored, samples, kind="<i2", name="a.spm", extra=(), **options):
    data = np.concatenate(stored).astype(kind)
    version = "0x09400105" if kind == "<i4" else "0x08150307"
    more = np.concatenate([np.empty(0), *extra]).astype(kind).tobytes()
    (tmp_path / name).write_bytes(header(samples, data.nbytes, version, **options) + data.tobytes() + more)
    return fitgym.read(tmp_path / name)


@pytest.mark.parametrize(("kind", "name", "old_names"), [("<i2", "a.001", True), ("<i4", "a.spm", False)])
def test_a_curve_of_either_width(tmp_path, kind, name, old_names):
    (curve,) = read(tmp_path, [counts(100), counts(100) - 7], "100 100", kind, name, old_names=old_names)
    assert curve.force / (SPRING * COUNT) == pytest.approx(np.append(counts(100)[::-1], counts(100) - 7))
    assert curve.position[[0, 50, 100, 199]] == pytest.approx(RAMP * np.array([0, 0.5, 0.99, 0]), abs=1e-12)
    assert curve.time[[1, 100, 101]] == pytest.approx([0.005, 0.5, 0.5025])
    assert (curve.spring_constant, curve.segments) == (SPRING, (("extend", 0), ("retract", 100)))


@pytest.mark.parametrize("padding", [-(2**15), 0])
@pytest.mark.parametrize("samples", ["100 100", "100 80"])
def test_an_approach_that_a_trigger_cut_short(tmp_path, samples, padding):
    (curve,) = read(tmp_path, [counts(100)[:80], np.full(20, padding), counts(100)], samples)
    assert curve.force / (SPRING * COUNT) == pytest.approx(np.append(counts(100)[79::-1], counts(100)))
    assert curve.position[[0, 79]] == pytest.approx(RAMP * np.array([0.2, 0.99]))


def test_ramps_of_different_lengths(tmp_path):
    (curve,) = read(tmp_path, [counts(100), counts(50)], "50 100", "<i4")
    assert curve.force / (SPRING * COUNT) == pytest.approx(np.append(counts(100)[::-1], counts(50)))
    assert np.diff(curve.position)[[0, -1]] == pytest.approx([RAMP / 100, -RAMP / 50])


@pytest.mark.parametrize("direction", [1, -1])
def test_a_hold_and_the_height_sensor(tmp_path, direction):
    hold = np.linspace(3000, 2000, 30).round()
    ramp = np.arange(10_000, 0, -100)
    heights = [ramp, ramp, np.full(30, 10_000)]
    stored = [counts(100), counts(100) * 2 // 3, hold[::direction]]
    (curve,) = read(tmp_path, stored, "100 100", "<i4", extra=heights, sensor=True, hold=30)
    assert curve.segments == (("extend", 0), ("pause", 100), ("retract", 130))
    assert curve.force[100:130] / (SPRING * COUNT) == pytest.approx(hold)
    assert curve.time[[100, 130]] == pytest.approx([0.5, 3.5])
    assert curve.position[[0, 99, 110, -1]] * 1e9 == pytest.approx([10, 1000, 1000, 10])


def test_a_force_volume_has_places_and_one_zero_of_height(tmp_path):
    stored = [counts(100) + pixel for pixel in range(6) for _ in range(2)]
    recording = read(tmp_path, stored, "100 100", extra=[1000 * np.arange(6)], grid=(2, 3))
    assert (len(recording), recording.grid.shape, vars(recording.place(4))) == (6, (2, 3), {"row": 1, "column": 1})
    assert recording[4].force[0] / (SPRING * COUNT) == pytest.approx(504)
    assert (recording[0].position.max() - recording[4].position.max()) * 1e9 == pytest.approx(80)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: data[:4200], "shorter than its header says"),
        (lambda data: data[:300], "no end"),
        (lambda data: data.replace(b"force image list", b"image list      "), "no force curves"),
        (lambda data: data.replace(b"100 100", b"170 170"), "are not curves"),
    ],
)
def test_a_damaged_file_names_the_cause(tmp_path, change, cause):
    read(tmp_path, [counts(100)] * 2, "100 100")
    (tmp_path / "a.spm").write_bytes(change((tmp_path / "a.spm").read_bytes()))
    with pytest.raises(ValueError, match=cause):
        fitgym.read(tmp_path / "a.spm")[0]


@pytest.mark.parametrize("pattern", ["*00023.spm", "*00025.spm"])
def test_published_files_match_pyfmreader(shared_data, tmp_path, pattern):
    loadfile = pytest.importorskip("pyfmreader").loadfile
    path = next(shared_data.glob(f"pyfmreader/{pattern}"))
    # An edit has left the force volume's header one byte too long. Unless that byte is dropped, pyfmreader reads
    # 310 V of deflection under a trigger of 1.2 V.
    content = path.read_bytes()
    (tmp_path / "a.spm").write_bytes(content[:80_000] + content[80_000 + len(content) % 2 :])
    theirs = loadfile(str(tmp_path / "a.spm"))
    newtons = theirs.filemetadata["defl_sens_nmbyV"] * 1e-9 * theirs.filemetadata["spring_const_Nbym"]
    ours = fitgym.read(path)
    assert len(ours) == theirs.filemetadata["Entry_tot_nb_curve"]
    for index in range(0, len(ours), 17):
        expected = theirs.getcurve(index)
        approach, retract = (
            each[0][1].segment_formated_data for each in (expected.extend_segments, expected.retract_segments)
        )
        curve = ours[index]
        volts = (curve.force - curve.force[-1]) / newtons
        assert volts == pytest.approx(np.append(approach["vDeflection"], retract["vDeflection"][::-1]), abs=1e-9)
        heights = np.append(approach["height"], retract["height"][::-1])
        assert curve.position - curve.position[0] == pytest.approx(heights, abs=1e-15)
        assert curve.time[:1024] == pytest.approx(approach["time"])
