"""Excel workbooks. Each sheet that holds a table is a curve."""

import csv
import io
import warnings
import zipfile
from pathlib import Path

import openpyxl

from fitgym.lab.readers.curves import Calibration, Recording, check_size
from fitgym.lab.readers.tables import holds_table, parse_table


def read_workbook(path: Path, columns: str | None, calibration: Calibration) -> Recording:
    with zipfile.ZipFile(path) as archive:
        check_size(sum(member.file_size for member in archive.infolist()))
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About styles and extensions, which hold no data.
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = []
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs state a size that is wrong, or huge.
            text = io.StringIO()
            for row in sheet.iter_rows(values_only=True):
                csv.writer(text).writerow(" ".join(cell.split()) if isinstance(cell, str) else cell for cell in row)
                check_size(text.tell())
            sheets.append(text.getvalue().splitlines())
    tables = [lines for lines in sheets if holds_table(lines, columns)] or [max(sheets, key=len)]
    return Recording(len(tables), lambda index: parse_table(tables[index], columns, calibration))
