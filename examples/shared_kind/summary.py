"""Sums up the other controllers' conditions as `Ready`.

The reconciler is a plain function, so Pilothouse runs it on a thread.
"""

import logging

from pilothouse import BlockingClient, Manager, Request

from .api import MyKind, default

log = logging.getLogger(__name__)


def reconcile(request: Request, client: BlockingClient) -> None:
    app = client.get(MyKind, request.name, request.namespace)
    met = {
        condition["type"]
        for condition in app.get("status", {}).get("conditions", [])
        if condition["status"] == "True"
        and condition["observedGeneration"] == app["metadata"]["generation"]
    }
    if missing := ", ".join(sorted({"Deployed", "Exposed"} - met)):
        log.info("Not ready yet: waiting for %s", missing)
        client.set_condition(app, "Ready", False, "Waiting", f"Waiting for {missing}")
    else:
        client.set_condition(app, "Ready", True, "Complete")


def setup(manager: Manager) -> None:
    manager.add_controller("mykind-summary", reconcile, kind=MyKind, plannable=True)
    manager.add_defaulter(MyKind, default)
