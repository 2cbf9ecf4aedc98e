"""Settings, a lifespan and three controllers for one kind, composed in one place."""

from datetime import timedelta

from pilothouse import Manager, Watch, generation_changed

from . import references
from .api import NAMESPACE, ConfigMap, Deployment, Garden, Secret, kubeconfig_secret
from .care import Care
from .clients import ClientPool
from .components import Components
from .images import load_images


def setup(manager: Manager) -> None:
    images = load_images()
    pool = ClientPool()
    kubeconfigs = Watch.named_by(Secret, kubeconfig_secret, namespace=NAMESPACE)

    manager.add_lifespan(pool.lifespan)
    manager.add_controller(
        "garden",
        Components(pool, images).reconcile,
        kind=Garden,
        owns=[Deployment],
        watches=[kubeconfigs],
        when=generation_changed,
        period=timedelta(hours=1),
        ready_condition=True,
        plannable=True,
    )
    manager.add_controller(
        "garden-care",
        Care(pool).reconcile,
        kind=Garden,
        owns=[Deployment],
        watches=[kubeconfigs],
        when=generation_changed,
        period=timedelta(minutes=1),
        plannable=True,
    )
    manager.add_controller(
        "garden-reference",
        references.reconcile,
        kind=Garden,
        watches=[
            Watch(Secret, references.gardens_concerned, namespace=NAMESPACE),
            Watch(ConfigMap, references.gardens_concerned, namespace=NAMESPACE),
        ],
        # With more workers, one run could remove a finalizer that another has just added.
        workers=1,
        plannable=True,
    )
    manager.allow(Secret, "patch", namespace=NAMESPACE)
    manager.allow(ConfigMap, "patch", namespace=NAMESPACE)
