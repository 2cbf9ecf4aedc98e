"""Endpoints in remote clusters, each behind a load balancer."""

from pilothouse import Manager, Watch, labels_changed

from .api import LoadBalancer, RemoteEndpoint
from .controllers import reconcile_balancer, release_stray, to_balancer
from .webhooks import default, validate


def setup(manager: Manager) -> None:
    manager.add_defaulter(RemoteEndpoint, default, operations=["CREATE"])
    manager.add_validator(RemoteEndpoint, validate, operations=["CREATE"])
    manager.add_controller(
        "loadbalancer",
        reconcile_balancer,
        kind=LoadBalancer,
        watches=[Watch(RemoteEndpoint, to_balancer)],
        plannable=True,
    )
    manager.add_controller(
        "stray-endpoint", release_stray, kind=RemoteEndpoint, when=labels_changed, plannable=True
    )
