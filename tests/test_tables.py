import numpy as np
import pytest

import fitgym
from fitgym.common.units import parse_quantity, si_factor
from fitgym.lab.readers import tables

HEADER = "time (s),depth (um),force (nN)"
BODY = "0.5,0.25,1.5\n1,0.5,1250.5\n1.5,0.75,3\n"
CLEAN = f"{HEADER}\n{BODY}"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def read(tmp_path, content, **options):
    path = tmp_path / "curve.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return fitgym.read(path, **options)[0]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        EUROPEAN,
        EUROPEAN.replace("1250", "1.250"),
        EUROPEAN.replace("1250", "1\N{NO-BREAK SPACE}250"),
        CLEAN.replace("1250.5", '"1,250.5"'),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n,,\n\n"),
        CLEAN.upper(),
        CLEAN.lower(),
        CLEAN.title(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("um", "\N{MICRO SIGN}m").encode("utf-16"),
        CLEAN.replace("um", "\N{MICRO SIGN}m").encode("cp1252"),
        CLEAN.replace("um", "\N{GREEK SMALL LETTER MU}m"),
        CLEAN.replace("um", "\N{MICRO SIGN}m").upper(),
        f"Gel 5, day 2\n2027-01-02\nTime, depth, force\n\n{CLEAN}",
        f"sep=;\n{EUROPEAN}",
        f"# {CLEAN}# end\n",
        f'"Time [s]","Indentation [micrometer]","Load [nN]"\n{BODY}',
        f"time_s,depth_um,force_nN\n{BODY}",
        f"{HEADER}\n[s],[um],[nN]\n{BODY}",
        f"t/s,h/um,F/nN\n{BODY}",
        f"time,depth,force\ns,um,nN\n{BODY}",
        ',force (uN),note,time (ms),depth (nm)\n0,1.5e-3,"a, b",500,250\n1,1.2505,,1000,500\n2,3E-3,c,1500,750\n',
        f'{HEADER}\n"0,5","0,25","1,5"\n1,"0,5","1250,5"\n"1,5","0,75",3\n',
    ],
)
def test_tables_as_people_save_them(tmp_path, content):
    recording = read(tmp_path, content)
    assert recording.time == pytest.approx([0.5, 1, 1.5])
    assert recording.position * 1e6 == pytest.approx([0.25, 0.5, 0.75])
    assert recording.force * 1e9 == pytest.approx([1.5, 1250.5, 3])


def test_stress_and_strain(tmp_path):
    recording = read(tmp_path, "time (min),strain (%),stress (kPa)\n1,2,3\n")
    assert recording.measure == "strain"
    assert [*recording.time, *recording.position, *recording.force] == pytest.approx([60, 0.02, 3000])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no header"),
        (BODY, "no header"),
        (HEADER, "no rows"),
        (f"time (s),depth (um),height (um)\n{BODY}", "column of force"),
        (f"time (s),depth,force (nN)\n{BODY}", "'depth' has no unit"),
        (CLEAN.replace("nN", "V"), "no unit of force"),
        (CLEAN.replace("nN", "MN"), "milli or mega"),
        (f"{HEADER},load (N)\n{BODY}", "could be force"),
        (f"{HEADER}\ns,nm,nN\n{BODY}", "another unit"),
        (CLEAN.replace("1250.5", "high"), "line 3 has 'high' for force"),
        (f"{HEADER}\n1,2,\n2,3,\n3,4,5\n", "lack a value"),
        (CLEAN.replace("1250.5", "1e999"), "too large"),
        (CLEAN.replace("1.5,0.75", "0.9,0.75"), "line 4 has 0.9 after 1"),
        (CLEAN.replace(".", ","), "line 2 has 6 values"),
        (EUROPEAN.replace("0,75", "0.75"), "line 4 .* other decimal mark"),
        (f"{HEADER.replace(',', ';')}\n1;1,250;3\n", "decimals or thousands"),
        (f"time (s),strain,force (N)\n{BODY}", "strain with stress"),
        (bytes(range(256)) * 9, "not text|no header"),
    ],
)
def test_a_bad_or_ambiguous_table_names_the_cause(tmp_path, content, cause):
    with pytest.raises(ValueError, match=cause):
        read(tmp_path, content)


def test_units():
    assert parse_quantity("150nm", "length") == pytest.approx(1.5e-7, 1e-12, 0)
    assert parse_quantity("1e-1 MS", "time") == pytest.approx(1e-4)
    assert parse_quantity("45°", "angle") == pytest.approx(np.pi / 4)
    assert [si_factor(unit, "stress") for unit in ("mPa", "MPa", "N/mm2", "KPA")] == pytest.approx(
        [1e-3, 1e6, 1e6, 1e3]
    )
    for text in ("150", "1e-6", "1,5um", "5 s", "9**9**9 m"):
        with pytest.raises(ValueError, match="unit"):
            parse_quantity(text, "length")
    with pytest.raises(ValueError, match="milli or mega"):
        si_factor("MPA", "stress")


@pytest.mark.parametrize("missing", ["NaN", "", "#N/A"])
def test_a_row_with_a_missing_value_is_left_out_and_counted(tmp_path, missing):
    curve = read(tmp_path, CLEAN.replace("1250.5", missing))
    assert (curve.time.tolist(), curve.notes) == ([0.5, 1.5], ("rows with a missing value were left out: 1",))


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize("top", ["", "a title\n", "t,x,y,z\n"])
def test_columns_can_be_named_in_place_of_a_header(tmp_path, separator, top):
    body = "7,9,1.5,2\n8,9,2.5,3\n".replace(",", separator)
    body = body if separator == "," else body.replace(".", ",")
    curve = read(tmp_path, top + body, columns="force (nN),-,time (ms),depth (um)")
    assert [*curve.time * 1e3, *curve.position * 1e6, *curve.force * 1e9] == pytest.approx([1.5, 2.5, 2, 3, 7, 8])


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize(
    "last", ["900.5,2,3", "900.5,2,NaN", "900.5,2,3,4", "1.5,2,3", "900.5,2,1e999", "900.5,2,1_250"]
)
def test_a_long_table_reads_as_a_short_one_does(tmp_path, monkeypatch, separator, last):
    text = "time,depth,force\ns,m,N\n" + "".join(f"{row}.25,0.5,{row}\n" for row in range(400)) + last
    text = text.replace(",", separator).replace(".", "," if separator == ";" else ".").replace("_", ".")

    def outcome():
        try:
            curve = read(tmp_path, text)
        except ValueError as error:
            return str(error)
        return curve.time.tolist(), curve.force.tolist(), curve.notes

    quick = outcome()
    monkeypatch.setattr(tables, "_GLIMPSE", 10**6)
    assert quick == outcome()


def test_deflection_needs_a_calibration(tmp_path):
    table = "time (s),height (nm),deflection (V)\n1,5,2\n"
    with pytest.raises(ValueError, match="--sensitivity"):
        read(tmp_path, table, spring_constant=0.1)
    curve = read(tmp_path, table, spring_constant=0.1, sensitivity=5e-8)
    assert (curve.measure, curve.force[0] * 1e9) == ("height", pytest.approx(10))
