import io

import geopandas
import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

import zoo
from zoo import InputError
from zoo.data.tables import Table, write_table
from zoo.data.tables.locations import locate
from zoo.data.tables.spreadsheets import MOST_COLUMNS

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


def plots_with(first="", last=""):
    rows = "".join(f"p{number},{10 * number},{number}.5\n" for number in range(1, 7))
    return f"plot,agb,h\n{first}{rows}{last}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;b\n987;1\n1.234;2\n", "marks thousands or decimals"),
        ("a;b;c\n987;1,5;2.25\n1.234;2;3\n", "marks thousands or decimals"),
        ("a,b,note\n1,2,\n1,2,\n1,2,5,\n", "more values than the header"),
        ("a b c\n1 2 3\n1 2 3\n4 5\n", "fewer values than the header"),
        ('a,b,note\n1,2,"\n3,4,x\n5,6,"\n7,8,y\n', "quote that is not closed"),
        ('a,b,note\n1,2,x\n3,4,"y\n5,6,z\n', "quote that is not closed"),
        ("a,b\n12.5 Mg/ha,1\n13 Mg/ha,2\n", "'12.5 Mg/ha' in data row 1"),
        ("a,b\n45%,1\n", "'45%' in data row 1"),
    ],
)
def test_values_that_may_have_moved_or_changed_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text).numbers("a")


@pytest.mark.parametrize("separator", [" ", "\t", ","])
def test_row_names_from_r_do_not_shift_the_columns(tmp_path, separator):
    text = '"a" "b"\n"1" 5.5 "oak"\n"2" NA "ash"\n'.replace(" ", separator)
    np.testing.assert_array_equal(read(tmp_path, text).numbers("a"), [5.5, np.nan])


@pytest.mark.parametrize(
    ("encoding", "word", "above"),
    [
        *[("gbk", "马尾松", 3), ("cp1252", "Lärche", 30_000), ("utf-8", "Świerk", 30_000)],
        *[("cp1252", word, 90) for word in ("piñón", "mélèze", "ipê", "bjørk", "m³")],
        *[("cp1252", word, 90) for word in ("PIÑÓN", "MAÇÃ", "ISÈRE", "MÄNTY KÄÄPÄ", "M³")],
        ("cp1252", "site 5°30\N{ACUTE ACCENT}", 90),
        *[("cp1250", word, 90) for word in ("Świerk", "jodła", "modřín", "fenyő", "Kočevje")],
        *[("cp1251", "сосна", 90), ("cp1251", "ель", 90), ("gbk", "针叶林", 90)],
    ],
)
def test_a_single_word_shows_the_encoding(tmp_path, encoding, word, above):
    table = read(tmp_path, "tree,agb\n" + "oak,12.5\n" * above + f"{word},1\n", encoding)
    assert table.rows["tree"].iloc[-1] == word


def test_a_picture_is_no_table(tmp_path):
    (tmp_path / "t.csv").write_bytes(b"II*\0" + bytes(range(256)) * 4)
    with pytest.raises(InputError, match="no text"):
        Table.read(tmp_path / "t.csv")


@pytest.mark.parametrize("last", ["SD,70,7.5", "Max,12,3.1", "p7,,", "p7,35,4.0"])
def test_a_last_plot_that_resembles_a_footer_stays(tmp_path, last):
    assert len(read(tmp_path, plots_with(last=last)).rows) == 7


def test_a_sparse_plot_with_a_long_name_is_no_note(tmp_path):
    text = "plot,a,b,c\n" + "p,1,2,3\n" * 4 + "by the road,9,,\nSource: survey, 2024\n"
    with pytest.warns(zoo.ZooWarning, match="ends in a note"):
        assert list(read(tmp_path, text).numbers("a")) == [1, 1, 1, 1, 9]


def test_an_unlabelled_row_of_means_is_no_plot(tmp_path):
    with pytest.warns(zoo.ZooWarning, match="sums up"):
        assert len(read(tmp_path, plots_with(last=",35,4.0")).rows) == 6


def test_two_sheets_with_the_same_columns_are_refused(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        for name, copies in {"raw": 3, "checked": 2}.items():
            pd.concat([CLEAN] * copies).to_excel(book, sheet_name=name, index=False)
    with pytest.raises(InputError, match="sheets 'raw' and 'checked'"):
        Table.read(tmp_path / "t.xlsx")


@pytest.mark.parametrize("when", ["201012", "20-10-12", "Jan-20", "13 May", "2020013", "20013"])
def test_what_only_resembles_a_date_is_refused(tmp_path, when):
    with pytest.raises(InputError, match=r"no year or date|day or the month"):
        read(tmp_path, f"when,b\n{when},1\n").years("when")


def test_years_dates_and_serial_numbers_may_be_mixed(tmp_path):
    table = read(tmp_path, "when,b\n2019,1\n43831,1\n2021-01-01,1\nNA,1\n2022年1月1日,1\n")
    np.testing.assert_array_equal(table.years("when"), [2019, 2020, 2021, np.nan, 2022])


def test_identifiers_that_excel_rounded_are_no_classes(tmp_path):
    with pytest.raises(InputError, match="cut the digits"):
        read(tmp_path, "shot,b\n1.3948E+17,1\n1.3948E+17,2\n").classes("shot")


@pytest.mark.parametrize("suffix", [".gpkg", ".parquet"])
def test_long_identifiers_with_gaps_keep_their_digits(tmp_path, suffix):
    shots, path = [139480300300000001, None], tmp_path / f"t{suffix}"
    if suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.table({"shot": shots}), path)
    else:
        points = geopandas.points_from_xy([1, 2], [3, 4], crs=4326)
        geopandas.GeoDataFrame({"shot": pd.array(shots, "Int64")}, geometry=points).to_file(path)
    assert list(Table.read(path).classes("shot").categories) == ["139480300300000001"]


def test_a_word_for_most_gaps_does_not_make_classes_of_numbers(tmp_path):
    text = "h,b\n" + "".join(f"{n}.5,1\nunmeasured,1\nunmeasured,1\n" for n in range(30))
    assert not read(tmp_path, text).holds_classes("h")


@given(
    st.lists(
        st.tuples(
            st.floats(),
            st.floats(width=32),
            st.integers(-(2**63), 2**63 - 1),
            st.booleans(),
            st.none() | st.text('aé 1,"\n;', min_size=1),
        ),
        min_size=1,
    )
)
def test_a_written_csv_reads_back_as_that_of_pandas(tmp_path_factory, rows):
    frame = pd.DataFrame(rows, columns=["a", "b,", "c", "d", "e"]).astype({"b,": "float32"})
    write_table(frame, path := tmp_path_factory.mktemp("out") / "t.csv")
    expected = pd.read_csv(io.StringIO(frame.to_csv(index=False)))
    pd.testing.assert_frame_equal(pd.read_csv(path), expected, check_exact=True)


def test_too_many_columns_are_refused(tmp_path):
    names = [f"c{number}" for number in range(MOST_COLUMNS + 1)]
    with pytest.raises(InputError, match="20,001 columns"):
        read(tmp_path, ",".join(names) + "\n" + ",".join("1" * len(names)))
    with pytest.raises(InputError, match="20,001 columns"):
        Table.read(pd.DataFrame(np.ones((1, len(names))), columns=names))
