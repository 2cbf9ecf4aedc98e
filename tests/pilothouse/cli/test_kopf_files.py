"""The files of a kopf operator find each other as under `kopf run`."""

import sys

import kopf
import pytest

from pilothouse.cli.loader import load_manager
from pilothouse.inputs.errors import StartupError


def handler(name):
    return f"import kopf\n@kopf.on.create('pods')\ndef {name}(**_): ...\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Writes the files, loads the named ones, and returns the ids of the handlers."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", "none")
    monkeypatch.setattr(sys, "path", sys.path.copy())
    earlier = kopf.get_default_registry()
    kopf.set_default_registry(kopf.OperatorRegistry())

    def load(files, *operators):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        manager = load_manager(operators, name="shop")
        assert not manager.registry.conflicts()
        return sorted(each.id for each in manager.registry.kopf.handlers)

    yield load
    kopf.set_default_registry(earlier)
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in str(vars(module).get("__file__")):
            del sys.modules[name]


@pytest.mark.parametrize("order", [("a", "b", "c"), ("c", "b", "a")])
@pytest.mark.parametrize("package", [{}, {"src/__init__.py": ""}])
def test_files_that_import_each_other_register_each_handler_once(load, order, package):
    files = {
        "src/a.py": "import b\n" + handler("first"),
        "src/b.py": handler("second") + "def setup(name): raise AssertionError('a helper')\n",
        "src/c.py": "LIMIT = 1\n",
    }
    assert load(files | package, *(f"src/{each}.py" for each in order)) == ["first", "second"]


def test_a_circular_import_that_works_under_kopf_works(load):
    files = {
        "a.py": "import b\nLIMIT = 1\n" + handler("first"),
        "b.py": "from a import LIMIT\n" + handler("second"),
    }
    assert load(files, "a.py", "b.py") == ["first", "second"]


def test_a_neighbour_hides_an_installed_module_unless_pilothouse_may_need_that(load, tmp_path):
    (installed := tmp_path / "installed").mkdir()
    sys.path.append(str(installed))
    files = {
        "installed/shop_tools.py": "raise AssertionError('the installed module')",
        "src/shop_tools.py": handler("tool"),
        "src/colorsys.py": "raise AssertionError('the neighbour')",
        "src/main.py": "import kopf, colorsys, shop_tools",
    }
    sys.modules.pop("colorsys", None)
    assert load(files, "src/main.py") == ["tool"]


def test_a_hidden_neighbour_is_named_in_the_error(load):
    files = {"yaml.py": "SHOP = 1", "main.py": "import kopf\nfrom yaml import SHOP"}
    with pytest.raises(StartupError, match="needs its own module yaml, so rename"):
        load(files, "main.py")


def test_a_file_that_registers_nothing_is_pointed_to_as_script(load):
    with pytest.raises(StartupError, match=r"no function `setup`.*add --as-script"):
        load({"main.py": "import kopf"}, "main.py")
