"""Stands in for `docker build`: carries out a Dockerfile's steps in a scratch root folder.

Nothing here is isolated as a container is. So `RUN` knows each program that it may start, and
points it at the scratch root. Anything else raises `NotImplementedError`.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path, PurePosixPath

from docker.utils.build import exclude_paths

from pilothouse.local.programs import program
from tests.support.image import SYSTEM
from tests.support.pods import AS_ROOT

APT_SETTINGS = """
#clear APT::Update;
Dir::State "{root}/var/lib/apt";
Dir::State::status "/dev/null";
Dir::Cache "{root}/var/cache/apt";
Dir::Log "{root}/var/log/apt";
APT::Sandbox::User "root";
APT::Update::Error-Mode "any";
"""


def instructions_of(dockerfile):
    """Yield each instruction's name and the rest of its line."""
    for line in _without_comments(dockerfile.read_text().replace("\\\n", "")):
        name, _, rest = line.partition(" ")
        yield name, rest


def context_of(project):
    """The paths that Docker's own Python client would send to an engine."""
    patterns = _without_comments((project / ".dockerignore").read_text())
    return sorted(map(Path, exclude_paths(str(project), patterns)))


def _without_comments(text):
    lines = (line.strip() for line in text.splitlines())
    return [line for line in lines if line and not line.startswith("#")]


class BuiltImage:
    """Has `folders`, `env`, `cwd` and `user`, so that a `tests.support.pods.Node` can run it."""

    def __init__(self, project, root):
        self.root, self._project = root, project
        self.env, self.cwd, self.user, self.entrypoint = {}, "/", 0, []
        self.debian_packages = set()
        self.copied = set()
        self.copied_before_pip = None

    def build(self):
        steps = {
            "FROM": self._from,
            "RUN": self._run,
            "COPY": self._copy,
            "ENV": self._env,
            "WORKDIR": self._workdir,
            "USER": self._user,
            "EXPOSE": int,  # It only documents a port.
            "ENTRYPOINT": self._entrypoint,
        }
        for name, rest in instructions_of(self._project / "Dockerfile"):
            if name not in steps or rest.startswith("--") or "$" in rest:
                raise NotImplementedError(f"{name} {rest}")
            steps[name](rest)
        return self

    @property
    def folders(self):
        """Neither the checkout nor the tests' virtual environment is among them."""
        python = self.path("/usr/local")  # Its commands name their interpreter by this path.
        in_place = [*SYSTEM, sys.base_prefix, python]
        folders = {str(each): str(each) for each in in_place if Path(each).exists()}
        if "redis-server" in self.debian_packages:
            folders["/opt/debian"] = str(program("redis-server").parents[1])
        return folders | {name: str(self.path(name)) for name in ("/usr/local", "/etc", self.cwd)}

    def path(self, name):
        """Where a path of the image is on this machine."""
        return self.root / os.path.normpath(PurePosixPath(self.cwd, name)).lstrip("/")

    def _from(self, base):
        """A new virtual environment stands in for the official image of the same Python."""
        if base != f"python:{sys.version_info.major}.{sys.version_info.minor}-slim":
            raise NotImplementedError(f"FROM {base}")
        for folder in ("/etc", "/var/lib/apt/lists/partial", "/var/cache/apt/archives/partial"):
            self.path(folder).mkdir(parents=True)
        self.path("/etc/passwd").write_text("root:x:0:0:root:/root:/bin/sh\n")
        self.path("/etc/group").write_text("root:x:0:\n")
        self._start(sys.executable, "-m", "venv", self.path("/usr/local"))
        self.env["PATH"] = "/usr/local/bin:/opt/debian/bin:/usr/sbin:/usr/bin:/sbin:/bin"

    def _copy(self, rest):
        source, target = shlex.split(rest)
        found = [name for name in context_of(self._project) if name.is_relative_to(source)]
        assert found, f"{source} is not in the build context"
        destination = self.path(target)
        if (self._project / source).is_file() and target.endswith("/"):
            destination /= Path(source).name
        for name in found:
            original, copy = self._project / name, destination / name.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            if original.is_dir():
                copy.mkdir(exist_ok=True)
                shutil.copymode(original, copy)
            else:
                shutil.copy(original, copy)
                self.copied.add(str(name))

    def _env(self, rest):
        self.env |= dict(each.split("=", 1) for each in shlex.split(rest))

    def _workdir(self, rest):
        self.cwd = str(PurePosixPath(self.cwd, rest))
        self.path(".").mkdir(parents=True, exist_ok=True)

    def _user(self, rest):
        self.user = int(rest)

    def _entrypoint(self, rest):
        self.entrypoint = json.loads(rest)

    def _run(self, rest):
        if re.search(r"[;|<>`]", rest) or self.user != 0:
            raise NotImplementedError(f"RUN {rest}")
        for command in rest.split("&&"):
            match shlex.split(command):
                case ["apt-get", "update"]:
                    self._apt_get("update")
                case ["apt-get", "install", *words]:
                    assert "--yes" in words, "Nobody answers questions during a build"
                    plan = self._apt_get("install", "--simulate", *words)
                    self.debian_packages |= set(re.findall(r"^Inst (\S+)", plan, re.MULTILINE))
                case ["useradd", *words]:
                    as_root = [] if AS_ROOT else ["unshare", "--map-root-user"]
                    self._start(*as_root, "/usr/sbin/useradd", "--prefix", self.root, *words)
                case ["pip", "install", *words]:
                    self.copied_before_pip = set(self.copied)
                    self._start(self.path("/usr/local/bin/pip"), "install", *words)
                case ["chmod", "-R", mode, name]:
                    self._start("chmod", "-R", mode, self.path(name))
                case ["rm", "-rf", pattern]:
                    found = self.root.glob(str(self.path(pattern).relative_to(self.root)))
                    self._start("rm", "-r", *found)
                case _:
                    raise NotImplementedError(f"RUN {command}")

    def _apt_get(self, *words):
        """Use this machine's sources, but with no hooks, and as if nothing were installed."""
        settings = self.root / "apt.conf"
        settings.write_text(APT_SETTINGS.format(root=self.root))
        return self._start("apt-get", "--config-file", settings, *words)

    def _start(self, *argv):
        """This machine's variables stay, because they may say how to reach a package index."""
        env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        done = subprocess.run(argv, cwd=self.path("."), env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout
