import numpy as np
import openpyxl
import pytest

import fitgym
from fitgym.common.units import parse_quantity, si_factor
from fitgym.lab.readers.tables import values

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
        f"Time, s\tDepth, um\tForce, nN\n{BODY.replace(',', chr(9))}",
        f"Time, s,Depth, um,Force, nN\n{BODY}",
        "No.,time,depth,force\n,Sec,um,nN\n1,0.5,0.25,1.5\n2,1,0.5,1250.5\n3,1.5,0.75,3\n",
        "No. time depth force\n  s um nN\n1 0.5 0.25 1.5\n2 1 0.5 1250.5\n3 1.5 0.75 3\n",
        f"Series time (Seconds) Tip position (um) Normal force (nN)\n{BODY.replace(',', ' ')}",
        f"{HEADER},Depth (V),T (°C),stress (Pa)\n" + BODY.replace("\n", ",7,20,9\n"),
        "time (s),depth (Å),force (nN)\n0.5,2500,1.5\n1,5000,1250.5\n1.5,7500,3\n",
        f"Time_S,Displacement_um,Force_nN\n{BODY}Mean,1,1\n",
        f'Time,Compressive extension,Compressive load\n"(s)","(um)","(nN)"\n{BODY}',
        f"n,{HEADER}\n1,0.5,0.25,1.5\n2,1,0.5,1250.5\n3,1.5,0.75,3\nTotal,3,1.5,1255\n",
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
        ("", "empty"),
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
        (f'{HEADER}\n1,2,"1,025"\n2,3,"1,125"\n', "decimals or thousands"),
        ("Angular frequency (rad/s),Storage modulus (Pa)\n1,2\n", "oscillatory"),
        ("Time\tRelaxation Modulus\n1\t2\n", "--unit s"),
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
    monkeypatch.setattr(values, "_GLIMPSE", 10**6)
    assert quick == outcome()


def test_deflection_needs_a_calibration(tmp_path):
    table = "time (s),height (nm),deflection (V)\n1,5,2\n"
    with pytest.raises(ValueError, match="--sensitivity"):
        read(tmp_path, table, spring_constant=0.1)
    curve = read(tmp_path, table, spring_constant=0.1, sensitivity=5e-8)
    assert (curve.measure, curve.force[0] * 1e9) == ("height", pytest.approx(10))


def test_a_missing_cell_between_spaces_shifts_nothing(tmp_path):
    curve = read(tmp_path, "time_s depth_m force_N T\n1 2 3 20\n2 4 20\n3 4 5 20\n")
    assert (curve.force.tolist(), len(curve.notes)) == ([3, 5], 1)


def test_the_minus_sign_of_utf_8(tmp_path):
    assert read(tmp_path, CLEAN.replace(",1", ",\N{MINUS SIGN}1")).force * 1e9 == pytest.approx([-1.5, -1250.5, 3])


def test_one_odd_cell_leaves_the_rest_of_a_long_table_to_numpy(tmp_path, monkeypatch):
    monkeypatch.setattr(values, "_CHUNK", 100)
    parse, sizes = values.parse_numbers, []
    monkeypatch.setattr(values, "parse_numbers", lambda cells, *more: sizes.append(len(cells)) or parse(cells, *more))
    rows = "".join(f"{row}.5,1,{'' if row == 3000 else row}\n" for row in range(5000))
    assert len(read(tmp_path, f"{HEADER}\n{rows}").time) == 4999
    assert sum(sizes) < 200


def workbook(tmp_path, sheets, number_format="General"):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cell in sheet["B"]:
            cell.number_format = number_format
    book.save(tmp_path / "a.xlsx")
    return fitgym.read(tmp_path / "a.xlsx")


@pytest.mark.parametrize("title", ["strain (%)", "strain"])
@pytest.mark.parametrize(("number_format", "is_scaled"), [("0.00%", True), ('0.00"%"', False)])
def test_a_cell_that_shows_five_percent_is_five_percent(tmp_path, title, number_format, is_scaled):
    (curve,) = workbook(tmp_path, {"a": [["time (s)", title, "stress (Pa)"], [1, 0.05, 3]]}, number_format)
    assert curve.position[0] == pytest.approx(0.05 if is_scaled or title == "strain" else 0.0005)


def test_every_sheet_with_numbers_is_a_curve_under_its_name(tmp_path):
    good = [HEADER.split(","), [1, 2, 3], [2, 3, 4]]
    recording = workbook(tmp_path, {"notes": [["gel 5"]], "a": good, "b": [["x", "y", "z"], *good[1:]], "c": good})
    assert (recording.names, recording[2].notes) == (["a", "b", "c"], ("the sheet 'notes' holds no table",))
    with pytest.raises(ValueError, match="no header"):
        recording[1]
