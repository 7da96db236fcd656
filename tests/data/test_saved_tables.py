"""One table, saved in every way at once, gives one set of plots."""

import csv
import io
from datetime import date, timedelta

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import zoo
from zoo.data.ground import LON_LAT, reproject_points

pytestmark = pytest.mark.filterwarnings("ignore::zoo.ZooWarning")

COUNT = 14
NAMES = ["plot id", "lon", "lat", "date", "forêt", "agb", "stems", "height", "shot"]
UNITS = ["", "°E", "°N", "", "", "Mg/ha", "1/ha", "m", ""]
RANDOM = np.random.default_rng(0)
PLOTS = [f"{number:03}" for number in range(7, 7 + COUNT)]
# Whole seconds of arc, so that every spelling is exact.
LON, LAT = RANDOM.integers([[-189_000], [14_400]], [[-187_000], [16_000]], (2, COUNT)) / 3600
DATES = [date(2019, 12, 25) + timedelta(41 * number) for number in range(COUNT)]
FORESTS = (["chêne vert", "hêtre, âgé", "épicéa"] * COUNT)[:COUNT]
AGB = RANDOM.integers(100, 300_000, COUNT) / 100
STEMS = RANDOM.integers(500, 2500, COUNT)
HEIGHT = np.where(np.arange(COUNT) % 5 == 3, np.nan, RANDOM.integers(-20, 400, COUNT) / 10)
SHOTS = [str(139480300300000001 + number // 2) for number in range(COUNT)]

STYLES = {
    "file": ["csv", "csv", "csv", "xlsx"],
    "suffix": [".csv", ".txt", ".CSV", ".xlsx"],
    "separator": [",", ";", "\t", "|", " "],
    "marks": [(".", ""), (",", ""), (".", ","), (",", "."), (",", "\u00a0"), (".", "'")],
    "encoding": ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"],
    "newline": ["\n", "\r\n", "\r", "\r\r\n"],
    "quoting": [csv.QUOTE_MINIMAL, csv.QUOTE_ALL],
    "stated": [False, True],
    "padded": [False, True],
    "title": [
        [],
        [["Inventory, spring 2024"], []],
        [["# exported"], ["# by a tool; version 2"]],
        [["Site:", "Hainich", "Year:", "2024", "Crew:", "B", "Sheet:", "1"]],
        [["", "Place", "Place", "Visit", "Stand", "Stand", "Stand", "Stand", "GEDI"]],
    ],
    "units": [False, True],
    "footer": ["", "total", "means", "note", "note and total"],
    "empty": ["", "rows", "columns", "header again"],
    "name": [str, str.upper, " {} ".format, lambda name: name.replace(" ", "\u00a0").title()],
    "label": [str, str.upper, "{}\u00a0".format, lambda label: label.replace(" ", "\u00a0")],
    "identifier": [str, '="{}"'.format, "'{}".format],
    "gap": ["", "NA", "n/a", "NULL", "-", "#N/A", "#DIV/0!", "#WERT!", "Err:502", "NaN"],
    "date": ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%Y%m%d", "%B %d, %Y", ""],
    "degrees": ["", "{d}°{m}'{s}\"{side}", "{side}{d} {m} {s}", "{sign}{d}:{m}:{s}"],
}


def rows_of(style):
    in_book = style["file"] == "xlsx"
    decimal, thousands = style["marks"]

    def number(value):
        if np.isnan(value):
            return style["gap"] or "NA" * (style["separator"] == " ")
        spelled = f"{value:_}".replace(".", decimal).replace("_", thousands)
        return value if in_book else spelled

    def angle(value, sides):
        minutes, s = divmod(round(abs(value) * 3600), 60)
        side, sign = sides[int(value < 0)], "-" * int(value < 0)
        spelled = style["degrees"].format(
            d=minutes // 60, m=minutes % 60, s=s, side=side, sign=sign
        )
        return spelled or number(value)

    def day(value):
        serial = value if in_book else str((value - date(1899, 12, 30)).days)
        return value.strftime(style["date"]) if style["date"] else serial

    identifier = str if in_book else style["identifier"]
    columns = [
        map(identifier, PLOTS),
        [angle(value, "EW") for value in LON],
        [angle(value, "NS") for value in LAT],
        map(day, DATES),
        [*FORESTS[:-1], style["label"](FORESTS[-1])],
        *(map(number, values.tolist()) for values in (AGB, STEMS, HEIGHT)),
        map(identifier, SHOTS),
    ]
    header = [*map(style["name"], NAMES)]
    body = [*map(list, zip(*columns, strict=True))]
    if style["separator"] == " " and not in_book:  # such a file cannot show an empty cell
        return [header, *body]
    body[6:6] = {"rows": [[], []], "header again": [header]}.get(style["empty"], [])
    rows = [*style["title"], header, *[UNITS] * style["units"], *body]
    if "total" in style["footer"]:
        rows.append(["Total", "", "", "", "", number(round(AGB.sum(), 2))])
    if style["footer"] == "means":
        rows.append(["", "", "", "", "Mean", number(round(AGB.mean(), 1))])
        rows.append(["", "", "", "", "SD", number(round(AGB.std(ddof=1), 1))])
    if "note" in style["footer"]:
        rows += [[], ["Source: the survey of 2024"], ["* estimated from the stump"]]
    if style["padded"]:
        rows = [row + [""] * (len(NAMES) - len(row)) for row in rows]
    return [["", *row, "", ""] for row in rows] if style["empty"] == "columns" else rows


def save(folder, style):
    path, rows = folder / f"plots{style['suffix']}", rows_of(style)
    if style["file"] == "xlsx":
        book = openpyxl.Workbook()
        book.active.append(["See the next sheet"])
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
        book.save(path)
        return path
    separator, text = style["separator"], io.StringIO()
    text.write(f"sep={separator}{style['newline']}" * (style["stated"] and separator != " "))
    dialect = {"delimiter": separator, "quoting": style["quoting"]}
    csv.writer(text, **dialect, lineterminator=style["newline"]).writerows(rows)
    path.write_bytes(text.getvalue().encode(style["encoding"]))
    return path


@settings(max_examples=60)
@given(st.fixed_dictionaries({key: st.sampled_from(each) for key, each in STYLES.items()}))
def test_a_table_saved_in_all_ways_at_once_gives_the_same_plots(tmp_path_factory, style):
    path = save(tmp_path_factory.mktemp("saved"), style)
    plots = zoo.load_plots(
        path, target="agb", features="forêt,stems,height", time="date", cluster="shot"
    )
    X = plots.X.rename(columns=str.lower)
    assert list(plots.y) == list(AGB) and plots.dropped.empty
    assert list(X["forêt"]) == FORESTS and list(X["stems"]) == list(STEMS)
    np.testing.assert_array_equal(X["height"], HEIGHT)
    assert list(X["_cluster"]) == [number // 2 for number in range(COUNT)]
    places = reproject_points(X["_x"].to_numpy(), X["_y"].to_numpy(), plots.crs, LON_LAT)
    np.testing.assert_allclose(places, [LON, LAT], atol=1e-9, rtol=0)
    days = [((d - date(d.year, 1, 1)).days, 365 + (d.year == 2020), d.year) for d in DATES]
    np.testing.assert_allclose(X["_time"], [y + day / of for day, of, y in days], rtol=1e-12)
    for name, expected in {"plot id": PLOTS, "shot": SHOTS}.items():
        assert list(plots.table.rows[plots.table.find(name)]) == expected
