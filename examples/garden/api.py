"""The kinds, and the objects that a Garden refers to."""

from pilothouse import Kind, Object

Garden = Kind("operator.gardener.cloud/v1alpha1", "Garden", namespaced=False)
ConfigMap = Kind("v1", "ConfigMap")
Deployment = Kind("apps/v1", "Deployment")
Secret = Kind("v1", "Secret")

# Gardens have no namespace. Their Deployments, Secrets and ConfigMaps are in this one.
NAMESPACE = "garden"


def kubeconfig_secret(garden: Object) -> str | None:
    """Return the name of the Secret with the virtual cluster's kubeconfig, if there is one."""
    name: str | None = garden["spec"].get("virtualCluster", {}).get("kubeconfigSecretName")
    return name


def deployment_name(garden: Object, component: Object) -> str:
    return f"{garden['metadata']['name']}-{component['name']}"
