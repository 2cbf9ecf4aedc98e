"""Runs the real `promtool`, and a real Prometheus on loopback."""

import shutil
import subprocess
from contextlib import contextmanager

import pytest
import requests
import yaml

from pilothouse.testing import eventually
from tests.support.command import closed_port

needs_prometheus = pytest.mark.skipif(
    not (shutil.which("prometheus") and shutil.which("promtool")),
    reason="Prometheus is not installed",
)


def promtool(*arguments):
    result = subprocess.run(
        ["promtool", *map(str, arguments)], capture_output=True, text=True, timeout=60
    )
    assert result.returncode == 0, result.stdout + result.stderr


class Prometheus:
    def __init__(self, address):
        self._address = address

    def get(self, route, **parameters):
        with requests.Session() as session:
            session.trust_env = False
            url = f"http://{self._address}/api/v1/{route}"
            return session.get(url, params=parameters, timeout=30, allow_redirects=False)

    def is_ready(self):
        try:
            return self.get("rules").ok
        except requests.ConnectionError:
            return False

    def firing(self):
        alerts = self.get("alerts").json()["data"]["alerts"]
        return [each for each in alerts if each["state"] == "firing"]


@contextmanager
def running_prometheus(folder, scrape_configs, rule_files):
    """Yield a `Prometheus` that scrapes every second, and evaluates the rules twice as often."""
    folder.mkdir()
    for number, rules in enumerate(rule_files):
        (folder / f"rules-{number}.yaml").write_text(yaml.safe_dump(rules))
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "500ms"},
        "rule_files": ["rules-*.yaml"],
        "scrape_configs": scrape_configs,
    }
    (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{closed_port()}"
    command = [
        "prometheus",
        f"--config.file={folder / 'prometheus.yaml'}",
        f"--storage.tsdb.path={folder / 'data'}",
        f"--web.listen-address={address}",
    ]
    with subprocess.Popen(command) as process:
        try:
            prometheus = Prometheus(address)
            eventually(prometheus.is_ready, timeout=60)
            yield prometheus
        finally:
            process.kill()
