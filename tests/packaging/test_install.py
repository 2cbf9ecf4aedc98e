"""The package as users get it, in a fresh virtual environment outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import distributions
from zipfile import ZipFile

import pytest

from pilothouse.testing import eventually
from tests.packaging.wheels import files_of
from tests.support import tutorial
from tests.support.command import EXAMPLES, REPOSITORY, Server, run_to_end
from tests.support.widgets import configured_size, run_widget_operator, widget

pytestmark = [pytest.mark.drill, pytest.mark.timeout(900)]
PINS = ("--constraint", REPOSITORY / "constraints.txt")


def run(*argv):
    subprocess.run(argv, check=True)


def pip(environment, *words):
    run(environment / "bin/python", "-m", "pip", "--quiet", *words)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "build", "--outdir", folder, REPOSITORY)  # by way of the sdist
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def environment(wheel, image, tmp_path_factory):
    """To save time, it starts with the libraries that the image's build has just installed."""
    folder = tmp_path_factory.mktemp("venv")
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    shutil.copytree(
        image.path("/usr/local/lib"), folder / "lib", copy_function=os.link, dirs_exist_ok=True
    )
    only_in_the_image = ("pilothouse", "psycopg", "psycopg-binary", "psycopg-pool", "tomli-w")
    pip(folder, "uninstall", "--yes", *only_in_the_image)
    pip(folder, "install", *PINS, wheel)
    return folder


def test_init_packs_the_wheel_that_was_installed(wheel, environment, tmp_path):
    command = run_to_end(tmp_path, "init", "shop", executable=environment / "bin/pilothouse")
    assert command.status == 0, command.output
    assert files_of(tmp_path / "shop/vendor" / wheel.name) == files_of(wheel)


def test_an_install_from_git_has_the_same_files(wheel, tmp_path):
    """pip builds the last commit, so this fails while a new file is not committed."""
    source = f"git+{REPOSITORY.as_uri()}"
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, source)
    with ZipFile(tmp_path / wheel.name) as from_git, ZipFile(wheel) as from_sdist:
        assert set(from_git.namelist()) == set(from_sdist.namelist())


def test_only_the_five_packages_land_in_site_packages(environment):
    (site_packages,) = environment.glob("lib/*/site-packages")
    (installed,) = distributions(name="pilothouse", path=[str(site_packages)])
    top = {file.parts[0] for file in installed.files} - {".."}  # that one leads to the command
    packages = {"pilothouse", "core_app", "controllers_app", "webhooks_app", "dashboard"}
    assert top == packages | {f"pilothouse-{installed.version}.dist-info"}
    assert (site_packages / "pilothouse/py.typed").exists()


def test_run_reconciles_and_serves_styled_pages(environment, tmp_path):
    with run_widget_operator(
        tmp_path, migrates=True, executable=environment / "bin/pilothouse"
    ) as server:
        server.apply(widget("packaged"))
        eventually(lambda: configured_size(server, "packaged") == 1)
        eventually(lambda: server.results("reconciles/", name="packaged"))
        with server.browser() as browser:
            for path in ("/", "/history/", "/admin/", "/api/v1/docs/"):
                page = browser.get(server.url + path)
                assets = re.findall(r'(?:href|src)="(/static/[^"]+)"', page.text)
                assert any(asset.endswith(".css") for asset in assets), path
                assert [asset for asset in assets if not browser.get(server.url + asset).ok] == []


def test_the_demo_runs_every_example_from_inside_the_package(environment, tmp_path):
    with Server(
        tmp_path, "demo", migrates=True, executable=environment / "bin/pilothouse"
    ).serving() as demo:
        controllers = eventually(lambda: demo.results("controllers/", operator="demo"))
        sources = [row["source"] for row in controllers]
        webhooks = demo.results("webhooks/")
        sources += [handler["source"] for row in webhooks for handler in row["handlers"]]
        packaged = {re.search(r"site-packages/dashboard/examples/(\w+)", s)[1] for s in sources}
        assert packaged == {main.parent.name for main in EXAMPLES.glob("*/main.py")}
        assert "two_kinds is left out: it needs the ansible extra" in demo.stdout
        assert "greeting is left out: it needs kopf" in demo.stdout
        eventually(lambda: demo.results("reconciles/"))


def test_the_tutorial_can_be_followed(environment, tmp_path):
    pip(environment, "install", *PINS, "pytest")
    tutorial.follow(environment / "bin", tmp_path)
