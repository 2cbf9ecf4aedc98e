"""The wheel and the pins that `init` puts in a project's vendor folder."""

import io
import subprocess
import sys

import pytest
from hatchling.builders.wheel import WheelBuilder

from pilothouse.cli import own_wheel
from pilothouse.cli.pins import installed_pins
from tests.packaging.wheels import files_of
from tests.support.command import REPOSITORY, run_to_end


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The build backend's wheel."""
    folder = tmp_path_factory.mktemp("built")
    (wheel,) = WheelBuilder(str(REPOSITORY)).build(directory=str(folder), versions=["standard"])
    return folder / wheel


def test_an_editable_install_gives_the_files_that_the_backend_does(built):
    name, content = own_wheel.build_wheel()

    assert name == built.name
    assert files_of(io.BytesIO(content)).keys() == files_of(built).keys()


def test_a_wheel_install_gives_that_wheel_again(built, tmp_path):
    site = tmp_path / "site"
    options = ("--quiet", "--no-deps", "--no-index", "--no-compile", "--target", site)
    subprocess.run([sys.executable, "-m", "pip", "install", *options, built], check=True)
    (site / "dashboard/of_another_library.py").touch()

    command = run_to_end(tmp_path, "init", "shop", env={"PYTHONPATH": site})

    assert command.status == 0, command.output
    assert files_of(tmp_path / "shop/vendor" / built.name) == files_of(built)


def test_stray_files_in_a_checkout_are_left_out(tmp_path, monkeypatch):
    strays = (".env", ".mypy_cache/a.json", "__pycache__/a.pyc", "a.py~", "a.py.orig")
    for name in ("a.py", *strays):
        (tmp_path / "pilothouse" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "pilothouse" / name).touch()
    (tmp_path / "pyproject.toml").symlink_to(REPOSITORY / "pyproject.toml")
    monkeypatch.setattr(own_wheel, "_ROOT", tmp_path)

    files = files_of(io.BytesIO(own_wheel.build_wheel()[1]))

    assert [name for name in files if ".dist-info/" not in name] == ["pilothouse/a.py"]


def test_only_versions_that_pip_could_download_are_pinned(tmp_path, monkeypatch):
    libraries = [
        ("first", "Some_Library", "2.0.post1"),
        ("second", "some-library", "1.0"),
        ("first", "pilothouse", "0.1.0"),
        ("first", "patched", "1.0+mine"),
        ("first", "unreleased", "1.0.dev3"),
    ]
    for folder, name, version in libraries:
        info = tmp_path / folder / f"{name}-{version}.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    (tmp_path / "first/interrupted-1.0.dist-info").mkdir()

    with monkeypatch.context() as patch:
        patch.setattr(sys, "path", [str(tmp_path / "first"), str(tmp_path / "second")])
        lines = installed_pins().splitlines()

    assert [line for line in lines if not line.startswith("#")] == ["some-library==2.0.post1"]
