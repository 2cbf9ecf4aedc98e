"""Points kopf, and the clients that its handlers make, at the manager's cluster."""

import atexit
import os
import shutil
import sys
import tempfile
from functools import cache
from pathlib import Path

import yaml

from pilothouse.kube.config import ClusterConfig, kubeconfig_of
from pilothouse.kube.oidc import user_for_copy

# Commands that need no cluster use this configuration. Its host name can never resolve.
NOWHERE = ClusterConfig({"server": "https://no-cluster.invalid"}, {"token": "none"})

# These packages read KUBECONFIG only once, when they are imported.
_LOADERS = ("kubernetes", "kubernetes.aio", "kubernetes_asyncio")


def point_clients_at(config: ClusterConfig) -> None:
    """Point KUBECONFIG at the manager's cluster.

    Otherwise a handler could write to whichever cluster the user's own kubeconfig selects.
    """
    if config.in_cluster:
        return
    file = _folder() / "config"
    user = user_for_copy(config)
    content = kubeconfig_of("pilothouse", config.cluster, user, namespace=config.namespace)
    (draft := file.with_name("draft")).write_text(yaml.safe_dump(content), encoding="utf-8")
    draft.replace(file)
    os.environ["KUBECONFIG"] = str(file)
    os.environ.pop("KUBERNETES_SERVICE_HOST", None)  # Clients try the pod's own cluster first.
    for package in _LOADERS:
        for name in (f"{package}.config", f"{package}.config.kube_config"):
            if module := sys.modules.get(name):
                vars(module)["KUBE_CONFIG_DEFAULT_LOCATION"] = str(file)


@cache
def _folder() -> Path:
    folder = tempfile.mkdtemp(prefix="pilothouse-kopf-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
