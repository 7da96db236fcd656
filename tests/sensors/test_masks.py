import numpy as np
import pytest
from helpers import read_tif, write_tif
from typer.testing import CliRunner

import zoo
from zoo.cli import app


def masked(folder, values, **options):
    source = write_tif(folder / "cover.tif", np.uint8([values]), nodata=255)
    written = zoo.prepare_mask(source, folder / "out.tif", overwrite=True, **options)
    return np.nan_to_num(read_tif(written.path)[0, 0]).tolist()


def test_classes_thresholds_and_groups(tmp_path):
    cover = [10, 19, 20, 40, 95, 255]
    assert masked(tmp_path, cover, keep="10,95") == [1, 0, 0, 0, 1, 0]
    assert masked(tmp_path, cover, drop=[10, "30-50"]) == [0, 1, 1, 0, 1, 0]
    assert masked(tmp_path, cover, at_least=20) == [0, 0, 1, 1, 1, 0]
    assert masked(tmp_path, cover, reclass={1: [10, 95], "7": "20-40"}) == [1, 0, 7, 7, 1, 0]


def test_codes_for_water_do_not_pass_as_tree_cover(tmp_path):
    with pytest.raises(zoo.InputError, match=r"'200'.*--at-most 100"):
        masked(tmp_path, [5, 60, 200], at_least=20)
    assert masked(tmp_path, [5, 60, 200], at_least=20, at_most=100) == [0, 1, 0]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "Say which cells"),
        ({"at_least": 20}, "Its values are '0', '1'"),
        ({"keep": "forest"}, "Give codes"),
        ({"reclass": {1: "0-5", 2: 3}}, "both 1 and 2"),
        ({"reclass": {"forest": 1}}, "group's number"),
    ],
)
def test_bad_options_are_named_and_write_nothing(options, words, tmp_path):
    with pytest.raises(zoo.InputError, match=words):
        masked(tmp_path, [0, 1], **options)
    assert not (tmp_path / "out.tif").exists()


def test_a_repeated_option_adds_up(tmp_path):
    source, out = write_tif(tmp_path / "cover.tif", np.uint8([[10, 20, 30]])), tmp_path / "out.tif"
    words = ["prepare", "mask", source, "--keep", "10", "--keep", "30", "--out", out]
    assert CliRunner().invoke(app, [*map(str, words)]).exit_code == 0
    np.testing.assert_array_equal(read_tif(out)[0, 0], [1, 0, 1])
