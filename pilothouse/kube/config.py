"""Selects a cluster and a user, from kubeconfigs as kubectl does, or from the pod's account."""

import base64
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from pilothouse.inputs.address import Address, split_url
from pilothouse.inputs.errors import StartupError
from pilothouse.inputs.yaml_files import BadYaml, decode, parse_yaml, read_yaml
from pilothouse.kube.kind import Object
from pilothouse.kube.proxies import proxy_from_environment
from pilothouse.kube.saved_user import SavedUser
from pilothouse.kube.tls import PEM_KEYS

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

_FILE_KEYS = (*PEM_KEYS, "tokenFile")
_BASE64_KEYS = tuple(f"{key}-data" for key in PEM_KEYS)
_COMMAND_KEYS = ("exec", "auth-provider")
_IMPERSONATION_KEYS = ("as", "as-uid", "as-groups", "as-user-extra")

_Files = Sequence[tuple[Any, Path | None]]  # each kubeconfig's content and path


@dataclass(frozen=True)
class ClusterConfig:
    """One context of a kubeconfig, with its file paths made absolute."""

    cluster: Object
    user: Object = field(repr=False)
    namespace: str = "default"
    in_cluster: bool = False
    context: str = field(default="", compare=False)  # the context's name; empty in a pod
    # the file that defines `user`
    saved_user: SavedUser | None = field(default=None, compare=False)

    @property
    def server(self) -> str:
        return str(self.cluster["server"]).rstrip("/")

    @classmethod
    def load(cls, kubeconfig: str | Path | None = None, context: str | None = None) -> Self:
        """Load `kubeconfig`, or else `KUBECONFIG`, `~/.kube/config` or the pod's account."""
        if kubeconfig:
            wanted = paths = [Path(kubeconfig).expanduser()]
        else:
            names = os.environ.get("KUBECONFIG") or "~/.kube/config"
            wanted = [Path(name).expanduser() for name in names.split(os.pathsep) if name]
            paths = [path for path in wanted if path.exists()]
        if not paths and not context and os.environ.get("KUBERNETES_SERVICE_HOST"):
            return cls.from_service_account(SERVICE_ACCOUNT)
        if not paths:
            raise StartupError(
                f"No kubeconfig found (looked for {', '.join(map(str, wanted))}). "
                "Name one with --kubeconfig, or use --local-cluster for a private cluster."
            )
        try:
            files = [(_first_document(read_yaml(path)), path.absolute()) for path in paths]
            return cls._select(files, context)
        except BadYaml as error:
            raise StartupError(f"Cannot read the kubeconfig {error}") from None
        except ValueError as error:
            names = ", ".join(map(str, paths))
            raise StartupError(f"Cannot use the kubeconfig {names}: {error}") from None

    @classmethod
    def from_service_account(cls, folder: Path) -> Self:
        try:
            namespace = (folder / "namespace").read_text().strip()
        except OSError:
            raise StartupError(
                f"No kubeconfig found, and this pod has no service account mounted at {folder}."
            ) from None
        port = int(os.environ.get("KUBERNETES_SERVICE_PORT", "443"))
        server = f"https://{Address(os.environ['KUBERNETES_SERVICE_HOST'], port)}"
        cluster = {"server": server, "certificate-authority": str(folder / "ca.crt")}
        return cls(cluster, {"tokenFile": str(folder / "token")}, namespace, in_cluster=True)

    @classmethod
    def parse(cls, config: str | bytes | Mapping[str, Any], *, trusted: bool) -> Self:
        """Parse a kubeconfig's content. An untrusted one may not run programs or read files."""
        if isinstance(config, str):
            config = config.encode()
        if isinstance(config, bytes):
            content = _first_document(parse_yaml(decode(config, "kubeconfig"), "kubeconfig"))
        else:
            content = config
        try:
            return cls._select([(content, None)], None, trusted=trusted)
        except ValueError as error:
            raise ValueError(f"Cannot use the kubeconfig: {error}") from None

    @classmethod
    def _select(cls, files: _Files, context: str | None, *, trusted: bool = True) -> Self:
        """Pick a context from the merged files. The first file to set a value wins."""
        if not all(isinstance(content, Mapping) for content, _ in files):
            raise ValueError("it is not a map with clusters, contexts and users")
        if not any(content for content, _ in files):
            raise ValueError("it is empty")
        contexts = _entries(files, "context")
        current = (content.get("current-context") for content, _ in files)
        name = context or next(filter(None, current), None)
        if not name:
            raise ValueError(f"it has no current-context; its contexts are: {_names(contexts)}")
        chosen = _named(contexts, "context", name)
        cluster = _named(_entries(files, "cluster"), "cluster", chosen.get("cluster"))
        user = _named(_entries(files, "user"), "user", chosen["user"]) if chosen.get("user") else {}
        _check(cluster, user, trusted)
        namespace = str(chosen.get("namespace") or "default")
        saved_user = _saved_user(files, str(chosen.get("user")))
        return cls(cluster, user, namespace, context=str(name), saved_user=saved_user)


def kubeconfig_of(name: str, cluster: Object, user: Object, **context: str) -> Object:
    """Build a kubeconfig with one context."""
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, **context}}],
        "current-context": name,
    }


def _first_document(documents: list[tuple[int, Any]]) -> Any:
    return documents[0][1] if documents else {}


def _entries(files: _Files, section: str) -> dict[str, Object]:
    found: dict[str, Object] = {}
    for content, file in files:
        folder = file.parent if file else Path.cwd()
        entries = content.get(f"{section}s") or []
        for entry in entries if isinstance(entries, list) else [entries]:
            is_named = isinstance(entry, Mapping) and "name" in entry
            if not is_named or not isinstance(body := entry.get(section) or {}, Mapping):
                raise ValueError(f"`{section}s` must list entries with a name and a {section}")
            found.setdefault(str(entry["name"]), _with_absolute_paths(body, folder))
    return found


def _saved_user(files: _Files, name: str) -> SavedUser | None:
    """Locate the user in the first file that defines it. Return None if that file is a pipe."""
    file = next(
        (file for content, file in files if name in _entries([(content, file)], "user")), None
    )
    return SavedUser(file, name) if file and file.is_file() else None


def _with_absolute_paths(body: Mapping[str, Any], folder: Path) -> Object:
    """Resolve paths against the kubeconfig's folder, and drop empty values."""
    result = {key: value for key, value in body.items() if value not in (None, "")}
    for key in result.keys() & _FILE_KEYS:
        result[key] = str(folder / str(result[key]))
    plugin = result.get("exec")
    if isinstance(plugin, Mapping) and os.sep in str(plugin.get("command")):
        result["exec"] = {**plugin, "command": str(folder / plugin["command"])}
    return result


def _named(entries: dict[str, Object], section: str, name: object) -> Object:
    if str(name) not in entries:
        raise ValueError(f"it has no {section} {name!r}; its {section}s are: {_names(entries)}")
    return entries[str(name)]


def _names(entries: Iterable[str]) -> str:
    return ", ".join(entries) or "(none)"


def _check(cluster: Object, user: Object, trusted: bool) -> None:
    for key in ("server", "proxy-url") if "proxy-url" in cluster else ("server",):
        if not split_url(str(cluster.get(key, "")), "http", "https"):
            raise ValueError(f"the cluster's {key} is not an http or https URL")
    # The string "false" would count as true, and turn off certificate verification.
    if not isinstance(cluster.get("insecure-skip-tls-verify", False), bool):
        raise ValueError("insecure-skip-tls-verify must be true or false, without quotes")
    settings = cluster | user
    if not trusted and (unsafe := [k for k in (*_FILE_KEYS, *_COMMAND_KEYS) if k in settings]):
        raise ValueError(
            f"{', '.join(unsafe)} would read a local file or run a program. Put the credentials "
            "inline, or pass trusted=True if you trust whoever wrote it"
        )
    # Ignoring impersonation would give the operator more rights than the file intends.
    if unsupported := [key for key in _IMPERSONATION_KEYS if user.get(key)]:
        raise ValueError(f"impersonation ({', '.join(unsupported)}) is not supported")
    for key in _FILE_KEYS:
        inline = "token" if key == "tokenFile" else f"{key}-data"
        if key in settings and inline not in settings and not Path(settings[key]).is_file():
            raise ValueError(f"its {key} {settings[key]} does not exist")
    for key in _BASE64_KEYS:
        try:
            base64.b64decode("".join(str(settings.get(key, "")).split()), validate=True)
        except ValueError:
            raise ValueError(f"its {key} is not base64") from None


def proxy_for(config: ClusterConfig) -> str | None:
    """Return the proxy for the API server, if any, by kubectl's rules."""
    if configured := config.cluster.get("proxy-url"):
        return str(configured)
    return proxy_from_environment(config.server)
