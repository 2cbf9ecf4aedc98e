import shutil

import pytest

from tests.packaging.builder import BuiltImage
from tests.support.command import run_to_end

OWN_FILES = {
    "shop/__init__.py": "",
    "shop/kubeconfig.py": "import tomli_w\n",
    "shop/pages/index.html": "Hello",
}
PRIVATE_FILES = (
    ".env",
    ".git/config",
    ".kube/config",
    ".mypy_cache/cache.json",
    ".pytest_cache/README.md",
    ".venv/lib/site.py",
    "deploy/secret.yaml",
    "kubeconfig",
    "shop/.env.local",
    "shop/__pycache__/kubeconfig.pyc",
    "shop/prod.env",
    "shop/prod-kubeconfig.yaml",
    "venv/lib/site.py",
)
# An old release, so that the image gets it only if it is pinned.
OWN_LIBRARY = "Name: tomli_w\nVersion: 1.0.0\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o600)


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    """A project from `init` that its owner has worked on, and then moved elsewhere."""
    home = tmp_path_factory.mktemp("home")
    write(home, {"libraries/tomli_w-1.0.0.dist-info/METADATA": OWN_LIBRARY})
    command = run_to_end(home, "init", "shop", env={"PYTHONPATH": home / "libraries"})
    assert command.status == 0, command.output

    write(home / "shop", OWN_FILES | dict.fromkeys(PRIVATE_FILES, "private"))
    with (home / "shop/requirements.txt").open("a") as requirements:
        requirements.write("tomli-w\n")
    return shutil.move(home / "shop", tmp_path_factory.mktemp("elsewhere") / "shop")


@pytest.fixture(scope="session")
def image(project, tmp_path_factory):
    return BuiltImage(project, tmp_path_factory.mktemp("root")).build()
