"""Which rows are the pixels of one map."""

import pandas as pd


def maps_in(fits: pd.DataFrame, at_least: int) -> dict[tuple[str, str], pd.DataFrame]:
    """The rows of each map with `at_least` so many different places, by its file or folder and its scan."""
    pixels = fits[fits["map"].notna()]
    maps = {
        (str(source), str(scan)): rows
        for (source, scan), rows in pixels.groupby([pixels["map"], pixels["scan"].fillna("")], sort=False)
    }
    return {key: rows for key, rows in maps.items() if len(rows.drop_duplicates(["row", "column"])) >= at_least}
