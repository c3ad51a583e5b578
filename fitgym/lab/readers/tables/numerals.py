"""Numbers as spreadsheets write them, with either decimal mark."""

import re

import numpy as np

from fitgym.common.arrays import Floats

_SPACERS = re.compile(
    "(?<=\\d)[ '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}](?=\\d{3}(?!\\d))| ?%$"
)
_GROUPING = {".": ",", ",": "."}
_GRAMMARS = {
    mark: re.compile(rf"[-+]?((\d+|[1-9]\d{{0,2}}([{group}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?")
    for mark, group in _GROUPING.items()
}


def parse_numbers(cells: list[list[str]], lines: list[int], names: list[str], comma_separated: bool) -> Floats:
    """`cells` as an array (rows, columns), without any percent signs. `lines` and `names` say where a bad cell is."""
    texts = [_SPACERS.sub("", cell.replace("\N{MINUS SIGN}", "-")) for row in cells for cell in row]

    def place(index: int) -> str:
        row, column = divmod(index, len(names))
        return f"line {lines[row]} has {cells[row][column][:40]!r} for {names[column]}"

    misfits = {
        mark: next((i for i, text in enumerate(texts) if not grammar.fullmatch(text)), None)
        for mark, grammar in _GRAMMARS.items()
    }
    marks = [mark for mark, misfit in misfits.items() if misfit is None]
    if not marks:
        index = max(misfit or 0 for misfit in misfits.values())
        if any(grammar.fullmatch(texts[index]) for grammar in _GRAMMARS.values()):
            raise ValueError(f"{place(index)}, but earlier numbers use the other decimal mark")
        raise ValueError(f"{place(index)}, which is not a number; correct or delete that line")
    if len(marks) == 2:
        doubtful = [i for i, text in enumerate(texts) if "," in text or ("." in text and not comma_separated)]
        if doubtful:
            raise ValueError(f"{place(doubtful[0])}, which could be decimals or thousands; save it with more decimals")
    plain = [text.replace(_GROUPING[marks[0]], "").replace(",", ".") for text in texts]
    numbers = np.array(plain, dtype=np.float64)
    if not np.isfinite(numbers).all():
        raise ValueError(f"{place(int(np.isfinite(numbers).argmin()))}, which is too large")
    return numbers.reshape(len(cells), len(names))
