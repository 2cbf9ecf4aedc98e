"""Kubernetes' own kinds, which are known without asking a cluster."""

from collections.abc import Iterator

from pilothouse.kube.kind import Kind

NAMESPACE = Kind("v1", "Namespace")

# The kinds of each API group. A kind's short names follow it, after colons.
_NAMESPACED = {
    "": "Binding ConfigMap:cm Endpoints:ep Event:ev LimitRange:limits PersistentVolumeClaim:pvc "
    "Pod:po PodTemplate ReplicationController:rc ResourceQuota:quota Secret Service:svc "
    "ServiceAccount:sa",
    "apps": "ControllerRevision DaemonSet:ds Deployment:deploy ReplicaSet:rs StatefulSet:sts",
    "authorization.k8s.io": "LocalSubjectAccessReview",
    "autoscaling": "HorizontalPodAutoscaler:hpa",
    "batch": "CronJob:cj Job",
    "coordination.k8s.io": "Lease",
    "discovery.k8s.io": "EndpointSlice",
    "events.k8s.io": "Event:ev",
    "networking.k8s.io": "Ingress:ing NetworkPolicy:netpol",
    "policy": "PodDisruptionBudget:pdb",
    "rbac.authorization.k8s.io": "Role RoleBinding",
    "resource.k8s.io": "ResourceClaim ResourceClaimTemplate",
    "storage.k8s.io": "CSIStorageCapacity",
}
_CLUSTER_SCOPED = {
    "": "ComponentStatus:cs Namespace:ns Node:no PersistentVolume:pv",
    "admissionregistration.k8s.io": "MutatingWebhookConfiguration ValidatingAdmissionPolicy "
    "ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration",
    "apiextensions.k8s.io": "CustomResourceDefinition:crd:crds",
    "apiregistration.k8s.io": "APIService",
    "authentication.k8s.io": "SelfSubjectReview TokenReview",
    "authorization.k8s.io": "SelfSubjectAccessReview SelfSubjectRulesReview SubjectAccessReview",
    "certificates.k8s.io": "CertificateSigningRequest:csr",
    "flowcontrol.apiserver.k8s.io": "FlowSchema PriorityLevelConfiguration",
    "networking.k8s.io": "IPAddress:ip IngressClass ServiceCIDR",
    "node.k8s.io": "RuntimeClass",
    "rbac.authorization.k8s.io": "ClusterRole ClusterRoleBinding",
    "resource.k8s.io": "DeviceClass ResourceSlice",
    "scheduling.k8s.io": "PriorityClass:pc",
    "storage.k8s.io": "CSIDriver CSINode StorageClass:sc VolumeAttachment "
    "VolumeAttributesClass:vac",
}


def built_in_kinds() -> Iterator[tuple[Kind, list[str]]]:
    """Yield each kind, at version v1, with its short names."""
    for table in (_NAMESPACED, _CLUSTER_SCOPED):
        for group, entries in table.items():
            for name, *short_names in (entry.split(":") for entry in entries.split()):
                api_version = f"{group}/v1".removeprefix("/")
                yield Kind(api_version, name, namespaced=table is _NAMESPACED), short_names
