"""The memory that observing Secrets takes, and whether any of their values is stored."""

import argparse
import base64
import secrets
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from pilothouse import Kind
from pilothouse.client.blocking import connect
from pilothouse.kube.config import ClusterConfig
from pilothouse.local.control_plane import ControlPlane
from pilothouse.testing import eventually
from tests.support.command import Server

Secret = Kind("v1", "Secret")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--secrets", type=int, default=10_000)
    count, mark = parser.parse_args().secrets, secrets.token_hex(12)
    with tempfile.TemporaryDirectory() as folder, ControlPlane(Path(folder, "cluster")) as plane:
        server = Server(Path(folder), "run", "--observe=secrets", kubeconfig=plane.kubeconfig)
        with server.serving(), connect(ClusterConfig.load(plane.kubeconfig)) as client:
            eventually(lambda: "watching" in str(server.results("managers/")))
            before = _mebibytes(server)
            values = {"key": mark.ljust(1024, "x")}
            objects = (Secret.new(f"secret-{n}", stringData=values) for n in range(count))
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(client.create, objects))
            eventually(lambda: server.results("changes/", name=f"secret-{count - 1}"), timeout=120)
            after = _mebibytes(server)
            stored = len(server.request("GET", "changes/export.json").json())
        files = [each.read_bytes() for each in server.data.rglob("*") if each.is_file()]
        forms = mark.encode(), base64.b64encode(mark.encode())
        found = sum(form in content for form in forms for content in files)
    print(f"{count:,} Secrets of 1 KiB: {before:.0f} MiB before, {after:.0f} MiB after")
    print(f"{stored:,} changes stored; {found} files of the data folder hold a value")


def _mebibytes(server: Server) -> float:
    """Of the process that holds the manager and the web server."""
    return psutil.Process(server.process.pid).memory_info().rss / 2**20


if __name__ == "__main__":
    main()
