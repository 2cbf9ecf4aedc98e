"""Write a Kubernetes operator: everything its author needs is importable from here.

This package and `pilothouse.testing` are the public interface. Their submodules are not.
"""

from pilothouse.cache.shared import Cache
from pilothouse.client.blocking import BlockingClient
from pilothouse.client.client import Client
from pilothouse.handlers.admission import AdmissionRequest, Denied, FieldError, Invalid
from pilothouse.handlers.reconcile import Request, Requeue, RetryError, TerminalError
from pilothouse.handlers.watch import (
    Watch,
    annotations_changed,
    any_of,
    generation_changed,
    labels_changed,
)
from pilothouse.kube.errors import (
    AlreadyExists,
    AlreadyOwned,
    ApiError,
    ClientRevoked,
    ClusterUnreachable,
    FieldConflict,
    Forbidden,
    NoStatusSubresource,
    NotFound,
    OwnerTerminating,
    StaleObject,
    UnknownKind,
)
from pilothouse.kube.kind import Kind, Object, is_terminating
from pilothouse.kube.ownership import set_controller_reference
from pilothouse.registry.manager import Manager

__all__ = [
    "AdmissionRequest",
    "AlreadyExists",
    "AlreadyOwned",
    "ApiError",
    "BlockingClient",
    "Cache",
    "Client",
    "ClientRevoked",
    "ClusterUnreachable",
    "Denied",
    "FieldConflict",
    "FieldError",
    "Forbidden",
    "Invalid",
    "Kind",
    "Manager",
    "NoStatusSubresource",
    "NotFound",
    "Object",
    "OwnerTerminating",
    "Request",
    "Requeue",
    "RetryError",
    "StaleObject",
    "TerminalError",
    "UnknownKind",
    "Watch",
    "annotations_changed",
    "any_of",
    "generation_changed",
    "is_terminating",
    "labels_changed",
    "set_controller_reference",
]
