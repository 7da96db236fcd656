import annotationlib
import dataclasses
import inspect
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor

import zoo
from zoo.runtime.display import Shown

TAG = "<script>alert(1)</script>"


@dataclass(frozen=True)
class Result(Shown):
    name: str
    values: np.ndarray
    table: pd.DataFrame
    details: dict


def test_large_values_are_summed_up_and_text_stays_text():
    table = pd.DataFrame({TAG: [TAG] * 5000}, index=[TAG] * 5000)
    details = {TAG: [TAG, np.float32(0.5), table[TAG]], "many": [*range(5000)]}
    result = Result(TAG, np.zeros((900, 1)), table, details)
    text, html = repr(result), result._repr_html_()
    assert "values=<ndarray: 900 × 1>, table=<DataFrame: 5,000 × 1>" in text
    assert "11, and 4,988 more]" in text
    assert "<script" not in html and "&lt;script&gt;alert(1)" in html
    assert len(text) < 400 and len(html) < 8000


def test_every_public_result_with_an_array_or_a_table_is_shown_briefly():
    functions = [each for name in zoo.__all__ if inspect.isfunction(each := getattr(zoo, name))]
    kinds = {inspect.unwrap(f).__globals__.get(returned(f)) for f in functions}
    large = [
        kind
        for kind in filter(dataclasses.is_dataclass, kinds)
        if re.search("ndarray|DataFrame", str([each.type for each in dataclasses.fields(kind)]))
    ]
    assert len(large) > 10
    assert [kind for kind in large if kind.__repr__ is not Shown.__repr__] == []


def returned(function):
    strings = inspect.signature(function, annotation_format=annotationlib.Format.STRING)
    return strings.return_annotation


def test_folds_do_not_print_their_cells():
    model = zoo.Calibrated(RandomForestRegressor(), cv=zoo.KNNDM(5, np.zeros((500, 2))))
    assert "mapped=<ndarray: 500 × 2>" in repr(model)


def test_looking_at_compiled_trees_does_not_compile_them():
    compiled = zoo.compile_trees(RandomForestRegressor(2).fit([[0], [1]], [0, 1]))
    assert "none yet" in repr(compiled)
    assert compiled.compiled and "2 trees" in compiled._repr_html_()


def test_a_figure_shows_itself_without_pyplot():
    table = pd.DataFrame({"observed": [1.0, 2, 3], "prediction": [1.0, 3, 2]})
    table = table.assign(lower=0.0, upper=4.0)
    assert zoo.plot_observed_predicted(table, "k-fold")._repr_png_()[0].startswith(b"\x89PNG")
