import pytest

from zoo import InputError
from zoo.runtime.files import check_output, whole_file
from zoo.runtime.outputs import whole_folder


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "a.txt").write_text("old")
    with pytest.raises(KeyboardInterrupt), whole_file(tmp_path / "a.txt", overwrite=True) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_an_input_is_never_an_output(tmp_path):
    (tmp_path / "a.txt").touch()
    with pytest.raises(InputError, match="--overwrite"):
        check_output(tmp_path / "a.txt", overwrite=False)
    with pytest.raises(InputError, match="also an input"):
        check_output(tmp_path / "a.txt", overwrite=True, inputs=[tmp_path / "." / "a.txt"])


def test_a_folder_drops_stale_outputs_and_keeps_the_users_files(tmp_path):
    for name in ("map", "summary", "notes"):
        (tmp_path / name).write_text("old")
    with whole_folder(tmp_path, ["map", "summary"], overwrite=True) as draft:
        (draft / "summary").write_text("new")
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {"summary": "new", "notes": "old"}


def test_an_input_that_is_replaced_during_the_run_gives_no_output(tmp_path):
    (plots := tmp_path / "plots.csv").write_text("old")
    (seen := tmp_path / "plots.csv.aux.xml").write_text("")
    with whole_folder(tmp_path / "a", ["map"], False, [plots]) as draft:
        (draft / "map").touch()
        seen.write_text("a GIS's statistics")
    with (
        pytest.raises(InputError, match=r"plots\.csv changed during the run"),
        whole_folder(tmp_path / "b", ["map"], False, [plots]) as draft,
    ):
        (draft / "map").touch()
        plots.write_text("newer")
    assert (tmp_path / "a/map").exists() and not (tmp_path / "b").exists()
