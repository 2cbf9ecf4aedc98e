"""Stands in for an operator's image: this machine's programs, placed as the Dockerfile says."""

import re
import sys
import tomllib
from pathlib import Path

from pilothouse.local.programs import program
from tests.support.command import REPOSITORY

SYSTEM = ("/bin", "/lib", "/lib64", "/sbin", "/usr")


class Image:
    """`folders` maps each folder of the image to the one here. `operator` is what it adds."""

    def __init__(self, operator):
        stage = (REPOSITORY / "Dockerfile").read_text().replace("\\\n", "").split("\nFROM ")[-1]

        def instruction(name):
            return re.findall(rf"^{name} (.*)", stage, re.MULTILINE)

        (self.user,), (self.cwd,) = map(int, instruction("USER")), instruction("WORKDIR")
        project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
        wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]["only-include"]
        in_place = [*SYSTEM, sys.base_prefix, sys.prefix, *(REPOSITORY / name for name in wheel)]
        path = "/usr/sbin:/usr/bin:/sbin:/bin"
        if any(re.search(r"install [^&]*\bredis-server\b", line) for line in instruction("RUN")):
            redis = program("redis-server").parent
            in_place.append(redis.parent)
            path += f":{redis}"

        (environment,) = (line.split()[-1] for line in instruction("COPY --from=build"))
        self.folders = {str(each): str(each) for each in in_place if Path(each).exists()}
        self.folders |= {environment: sys.prefix, self.cwd: str(operator)}
        settings = " ".join(instruction("ENV")).replace("$PATH", path).split()
        self.env = dict(each.split("=", 1) for each in settings)
