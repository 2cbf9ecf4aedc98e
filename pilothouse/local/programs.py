"""Finds etcd, Kubernetes and Redis programs, downloading pinned versions on first use."""

import os
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from pilothouse.inputs.errors import StartupError
from pilothouse.local.files import locked
from pilothouse.local.process import Child, python_module


@dataclass(frozen=True)
class Bundle:
    """Packages that are downloaded together."""

    title: str
    specs: tuple[str, ...]
    programs: tuple[str, ...]
    alternative: str

    @property
    def home(self) -> Path:
        """The folder that the bundle is installed in. It exists only after a complete download."""
        return cache_folder() / "programs" / "_".join(self.specs).replace("==", "-")


CLUSTER = Bundle(
    "Kubernetes and etcd",
    ("kubernetes-server==1.34.3", "kubernetes-client==1.34.3", "etcd==3.4.16"),
    ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl"),
    alternative="use a cluster of your own with --kubeconfig",
)
REDIS = Bundle(
    "Redis",
    ("redis-server==8.8.0",),
    ("redis-server", "redis-cli"),
    alternative="put redis-server on PATH",
)


def cache_folder() -> Path:
    if chosen := os.environ.get("PILOTHOUSE_CACHE_DIR"):
        return Path(chosen).absolute()
    try:
        return platformdirs.user_cache_path("pilothouse")
    except RuntimeError:
        raise StartupError(
            "This user has no home to download programs to. Set PILOTHOUSE_CACHE_DIR."
        ) from None


def program(name: str) -> Path:
    """Return the path of a program, and download it first if necessary.

    Redis may come from PATH. The cluster's programs are always the pinned versions.
    """
    if name in REDIS.programs:
        found = shutil.which(name)
        return Path(found).absolute() if found else _installed(REDIS) / "bin" / name
    if name not in CLUSTER.programs:
        known = ", ".join(CLUSTER.programs + REDIS.programs)
        raise ValueError(f"{name!r} is not one of {known}")
    if sys.platform != "linux":
        raise StartupError(
            "The local cluster runs on Linux only. Make a cluster with kind "
            "(`kind create cluster`), then use `pilothouse run` without --local-cluster."
        )
    return _installed(CLUSTER) / "bin" / name


def _installed(bundle: Bundle) -> Path:
    home = bundle.home
    if home.exists():
        return home

    def say_waiting() -> None:
        print(f"Waiting for another process to download {bundle.title}", file=sys.stderr)

    try:
        home.parent.mkdir(parents=True, exist_ok=True)
        with locked(Path(f"{home}.lock"), when_busy=say_waiting):
            if not home.exists():
                _install(bundle)
    except OSError as error:
        raise StartupError(
            f"Cannot install {bundle.title} in {home.parent}: {error.strerror}. "
            "Choose another folder with PILOTHOUSE_CACHE_DIR."
        ) from None
    return home


def _install(bundle: Bundle) -> None:
    scratch = Path(f"{bundle.home}.partial")
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        _download(bundle, scratch)
        # The packages also hold 400 MB of programs that are never run, such as kubelet.
        for path in (scratch / "prefix/bin").iterdir():
            if path.name not in bundle.programs:
                path.unlink()
        (scratch / "prefix").rename(bundle.home)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _download(bundle: Bundle, scratch: Path) -> None:
    channel = os.environ.get("PILOTHOUSE_CONDA_CHANNEL") or "conda-forge"
    print(f"Downloading {bundle.title} (first use only)", file=sys.stderr)
    argv, env = python_module(
        "pilothouse.local.download", channel, scratch, bundle.home, *bundle.specs
    )
    child = Child(argv, env=env, stderr=None)
    try:
        with child.output:
            cause = child.output.read().decode(errors="replace").strip().rstrip(".")
        status = child.process.wait()
    finally:
        child.kill()
    if status != 0:
        message = (
            f"Cannot download {bundle.title} from {channel}: {cause or 'it was stopped'}.\n"
            "Check the network, name a mirror in PILOTHOUSE_CONDA_CHANNEL, "
            f"or {bundle.alternative}."
        )
        # The pattern removes a mirror's password from its URL.
        raise StartupError(re.sub(r"(?<=://)[^/\s]+@", "", message))
