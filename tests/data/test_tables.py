import geopandas
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import zoo
from zoo import InputError
from zoo.data.locations import locate
from zoo.data.tables import Table, write_table

CLEAN = pd.DataFrame(
    {
        "plot": ["007", "012", "130"],
        "forêt": ["chêne", "hêtre", "chêne"],
        "agb": [1234.5, np.nan, 0.25],
        "stems": [3, 14, 15],
    }
)


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    return Table.read(tmp_path / "t.csv")


def assert_clean(table):
    assert table.names == list(CLEAN)
    assert list(table.rows["plot"]) == list(CLEAN["plot"])
    assert list(table.classes("forêt")) == list(CLEAN["forêt"])
    for name in ("agb", "stems"):
        np.testing.assert_array_equal(table.numbers(name), CLEAN[name])


@given(
    style=st.sampled_from(
        [(",", "."), (",", ","), (";", ","), (";", "."), ("\t", ","), ("|", ".")]
    ),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "cp1252", "utf-16"]),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    title=st.sampled_from(["", "Inventory\n\n", "# Plots, 2024\n", "Plots{0}{0}{0}\n{0}{0}{0}\n"]),
    gap=st.sampled_from(["", "NA", "n/a", "-", "#N/A"]),
)
def test_a_csv_as_people_save_it_gives_the_clean_table(
    tmp_path_factory, style, encoding, newline, title, gap
):
    text = CLEAN.to_csv(
        index=False, sep=style[0], decimal=style[1], na_rep=gap, lineterminator="\n"
    )
    text = (title.format(style[0]) + text).replace("\n", newline)
    assert_clean(read(tmp_path_factory.mktemp("csv"), text, encoding))


def test_a_workbook_with_a_notes_sheet_and_a_title(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"notes": ["see next sheet"]}).to_excel(book, sheet_name="a", index=False)
        CLEAN.to_excel(book, sheet_name="b", index=False, startrow=2, startcol=1)
        book.sheets["b"]["A1"] = "Inventory"
    assert_clean(Table.read(tmp_path / "t.xlsx"))


@pytest.mark.parametrize("suffix", [".gpkg", ".shp", ".geojson", ".parquet"])
def test_vector_files_bring_their_places_and_crs(tmp_path, suffix):
    points = geopandas.points_from_xy([15.0, 15.1, 15.2], [47.0, 47.1, 47.2])
    frame, path = geopandas.GeoDataFrame(CLEAN, geometry=points, crs=4326), tmp_path / f"t{suffix}"
    (frame.to_parquet if suffix == ".parquet" else frame.to_file)(path)
    table = Table.read(path)
    assert_clean(table)
    located = locate(table, None, None, None)
    assert (list(located.x), located.crs.to_epsg()) == ([15.0, 15.1, 15.2], 4326)
    with pytest.raises(InputError, match="says that its CRS"):
        locate(table, None, None, "EPSG:32633")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('a,b\n"1,234",0.5\n', 1234),
        ("a;b\n1,234;0,5\n", 1.234),
        ("a;b\n1.234;0,5\n", 1234),
        ("a;b\n1.234,5;2\n", 1234.5),
        ("a;b\n1 234,5;2\n", 1234.5),
        ("a;b\n1.234;2\n", 1.234),
        ("a,b\n\u22123.5,2\n", -3.5),
    ],
)
def test_the_whole_file_shows_what_a_mark_in_a_number_means(tmp_path, text, expected):
    assert read(tmp_path, text).numbers("a")[0] == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('a,b\n"1,234",2\n', "'1,234' in data row 1"),
        ("a,b\n1,2\n12 m,3\n4,5\n", "'12 m' in data row 2"),
        ("1,2\n3,4\n", "no header"),
        ("a,b\n", "no rows"),
        ("", "no table"),
        ("a,a\n1,2\n", "several columns"),
        ("a,b\n1,2\n1,2\n1,5,2\n", "more values than the header"),
        ("aa,b\n1,2\n", "Did you mean 'aa'"),
    ],
)
def test_an_unclear_table_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        table = read(tmp_path, text)
        table.numbers(table.name("a", "--target"))


def test_names_and_classes_match_whatever_their_case(tmp_path):
    table = read(tmp_path, " Forest  Type ,b\nOak,1\n OAK ,1\nOak,1\nPine,1\n")
    assert list(table.classes(table.name("forest_type", ""))) == ["Oak", "Oak", "Oak", "Pine"]


def test_long_identifiers_stay_distinct(tmp_path):
    table = read(tmp_path, "shot,b\n139480300300000001,1\n139480300300000002,1\n,1\n")
    assert list(table.classes("shot").codes) == [0, 1, -1]


@pytest.mark.parametrize(
    "dates",
    [
        "2020-01-13 2021-02-03",
        "13/01/2020 03/02/2021",
        "1/13/2020 2/3/2021",
        "13.01.2020 03.02.2021",
        "20200113 20210203",
        "13-Jan-2020 3-Feb-2021",
    ],
)
def test_date_spellings_give_one_decimal_year(tmp_path, dates):
    table = read(tmp_path, "when,b\n" + "".join(f"{each},1\n" for each in dates.split()))
    np.testing.assert_allclose(table.years("when"), [2020 + 12 / 366, 2021 + 33 / 365], rtol=1e-12)


def test_an_ambiguous_date_is_refused(tmp_path):
    with pytest.raises(InputError, match="day or the month"):
        read(tmp_path, "when,b\n01/02/2024,1\n").years("when")


def test_written_text_is_no_formula(tmp_path):
    write_table(pd.DataFrame({"=a": ["=1+1", "@x", "-5", "oak"], "b": -1}), tmp_path / "t.csv")
    lines = (tmp_path / "t.csv").read_text().splitlines()
    assert lines == ["'=a,b", "'=1+1,-1", "'@x,-1", "-5,-1", "oak,-1"]


@pytest.mark.parametrize("below", ["Total,210", "Mean:,35\nSD,18.7", ",210", "Razem,210"])
def test_summaries_below_the_table_are_no_plots(tmp_path, below):
    plots = "plot,agb\n" + "".join(f"p{number},{10 * number}\n" for number in range(1, 7))
    with pytest.warns(zoo.ZooWarning, match="sums up"):
        assert list(read(tmp_path, plots + below).numbers("agb")) == [10, 20, 30, 40, 50, 60]


def test_a_class_that_is_named_like_a_summary_stays(tmp_path):
    text = "cover,agb\ntotal,1\npartial,2\npartial,3\ntotal,6\n"
    assert len(read(tmp_path, text).rows) == 4


def test_labels_stay_as_written(tmp_path):
    table = read(tmp_path, "id,fire,note\n1.1,None,-\n1.10,crown,NA\n2.1,NA,none\n")
    assert list(table.rows["id"]) == list(table.classes("id")) == ["1.1", "1.10", "2.1"]
    assert list(table.rows["note"]) == ["-", "NA", "none"]
    assert list(table.classes("fire").codes) == [0, 1, -1]
