import pytest

import zoo
from zoo.models import registry
from zoo.models.registry import registered

SOURCES = {
    "absent": "import not_installed_anywhere",
    "raises": "raise RuntimeError('no licence')",
    "typo": "def (",
    "subtle": "from os import not_there",
    "fine": "from sklearn.linear_model import Ridge\n"
    'class Model(Ridge):\n    """A ridge.\n\n    More."""',
}


@pytest.fixture
def strangers(tmp_path, monkeypatch):
    info = tmp_path / "stranger-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: stranger\nVersion: 1\n")
    entries = [f"{name} = stranger_{name}:Model [gpu]" for name in [*SOURCES, "gone"]]
    entries.append("ols = stranger_raises:Model")
    (info / "entry_points.txt").write_text("\n".join(["[zoo.models]", *entries]))
    for name, source in SOURCES.items():
        (tmp_path / f"stranger_{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    registered.cache_clear()
    yield
    registered.cache_clear()


def test_a_broken_plugin_is_listed_with_its_reason_and_breaks_nothing(strangers):
    listed = {model.name: model for model in zoo.list_models()}
    assert listed["absent"].problem == "needs not_installed_anywhere: install stranger[gpu]"
    assert "no licence" in listed["raises"].problem
    assert "SyntaxError" in listed["typo"].problem
    assert "No module named" in listed["gone"].problem
    assert (listed["fine"].summary, listed["fine"].problem) == ("A ridge.", "")
    assert "not_there" in next(m for m in zoo.list_models(check=True) if m.name == "subtle").problem
    assert zoo.create("fine", alpha=3).alpha == 3
    assert type(zoo.create("ols")).__name__ == "OLSRegressor"
    with pytest.raises(zoo.InputError, match=r"no licence.*reinstall stranger"):
        zoo.create("raises")
    with pytest.raises(zoo.InputError, match=r"Install stranger with its extra \[gpu\]"):
        zoo.create("absent")


def test_unknown_names_and_settings_list_the_known_ones():
    with pytest.raises(zoo.InputError, match="Did you mean 'xgboost'"):
        zoo.create("XGBoost")
    with pytest.raises(zoo.InputError, match="Did you mean 'max_depth'"):
        zoo.create("xgboost", depth=3)


def test_without_pytorch_the_networks_are_listed_with_the_command_that_installs_it(monkeypatch):
    installed = registry.distributions
    monkeypatch.setattr(
        registry, "distributions", lambda name: [] if name == "torch" else installed(name=name)
    )
    problems = {model.name: model.problem for model in zoo.list_models() if model.problem}
    assert problems.keys() == {"resnet", "unet"}
    assert problems["unet"].endswith("pip install '.[deep]'")
    with pytest.raises(zoo.InputError, match=r"'resnet' needs torch.*\[deep\]"):
        zoo.create("resnet")
