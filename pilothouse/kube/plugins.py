"""Runs a kubeconfig's exec credential plugin, as kubectl does.

The official client is not used for this, because it never kills a plugin that hangs and does not
pass it the cluster's details.
"""

import asyncio
import atexit
import base64
import json
import math
import os
import signal
import tempfile
import time
from contextlib import suppress
from datetime import datetime

from pilothouse.kube.kind import Object
from pilothouse.kube.tls import take_pems

TIMEOUT = 60
_EXPIRY_MARGIN = 10
_CLUSTER_KEYS = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url")


async def run_plugin(plugin: Object, cluster: Object) -> tuple[Object, float]:
    """Run the plugin. Return its credentials as fields of a kubeconfig user, and when to renew."""
    if missing := [key for key in ("command", "apiVersion") if not plugin.get(key)]:
        raise OSError(f"the kubeconfig's exec has no {missing[0]}")
    status = _status(plugin, await _output(plugin, cluster))
    granted = {"token": status["token"]} if status.get("token") else {}
    if status.get("clientCertificateData"):
        granted["client-certificate-data"] = _base64(status["clientCertificateData"].encode())
        granted["client-key-data"] = _base64(status["clientKeyData"].encode())
    if not granted:
        raise OSError(f"{plugin['command']} gave neither a token nor a certificate")
    if not (expiry := status.get("expirationTimestamp")):
        return granted, math.inf  # They are used until the server refuses them.
    expires_at = datetime.fromisoformat(expiry).timestamp()
    return granted, expires_at - min(_EXPIRY_MARGIN, (expires_at - time.time()) / 2)


async def _output(plugin: Object, cluster: Object) -> bytes:
    """Run the plugin and return its standard output.

    It shares this process's standard error, for prompts and instructions. No error quotes that
    text, because it may hold credentials and errors are stored.
    """
    command = plugin["command"]
    has_terminal = os.isatty(0)
    if plugin.get("interactiveMode") == "Always" and not has_terminal:
        raise OSError(f"{command} has interactiveMode Always, but standard input is not a terminal")
    # A pipe would stay open while a browser or an agent that the plugin started is running.
    with tempfile.TemporaryFile() as stdout:
        try:
            process = await asyncio.create_subprocess_exec(
                command,
                *map(str, plugin.get("args") or ()),
                env=_environment(plugin, cluster),
                stdin=None if _may_prompt(plugin) else asyncio.subprocess.DEVNULL,
                stdout=stdout,
                start_new_session=not has_terminal,
            )
        except FileNotFoundError:
            hint = plugin.get("installHint") or ""
            raise OSError(f"the plugin {command} is not installed. {hint}".strip()) from None

        def kill() -> None:
            with suppress(ProcessLookupError):
                (os.kill if has_terminal else os.killpg)(process.pid, signal.SIGKILL)

        atexit.register(kill)
        try:
            # Someone at a terminal may take any time to sign in.
            code = await asyncio.wait_for(process.wait(), None if has_terminal else TIMEOUT)
            failure = f"exited with {code}" if code else ""
        except TimeoutError:
            kill()
            await process.wait()
            failure = f"gave no answer in {TIMEOUT:g} s, and was killed"
        finally:
            atexit.unregister(kill)
        if failure:
            raise OSError(f"{command} {failure}. See the operator's standard error for its message")
        stdout.seek(0)
        return stdout.read()


def _may_prompt(plugin: Object) -> bool:
    """Return whether the plugin may use the terminal to ask for a password or a code."""
    return plugin.get("interactiveMode") != "Never" and os.isatty(0)


def _environment(plugin: Object, cluster: Object) -> dict[str, str]:
    spec: Object = {"interactive": _may_prompt(plugin)}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = _cluster_info(cluster)
    info = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec}
    own = {each["name"]: str(each["value"]) for each in plugin.get("env") or ()}
    return {**os.environ, **own, "KUBERNETES_EXEC_INFO": json.dumps(info)}


def _cluster_info(cluster: Object) -> Object:
    info = {key: cluster[key] for key in _CLUSTER_KEYS if key in cluster}
    if authority := take_pems(dict(cluster)).get("certificate-authority"):
        info["certificate-authority-data"] = _base64(authority)
    for each in cluster.get("extensions") or ():
        if each.get("name") == "client.authentication.k8s.io/exec":
            info["config"] = each.get("extension")
    return info


def _status(plugin: Object, output: bytes) -> Object:
    # The output may be a credential, so no error quotes it.
    try:
        answer = json.loads(output)
        version, status = answer["apiVersion"], dict(answer["status"])
    except (LookupError, TypeError, ValueError):
        raise OSError(f"{plugin['command']} did not print an ExecCredential") from None
    if version != plugin["apiVersion"]:
        raise OSError(f"{plugin['command']} answered in {version}, not {plugin['apiVersion']}")
    return status


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
