"""The public interface for writing a Kubernetes operator.

Import from `pilothouse`, `pilothouse.testing`, `pilothouse.ansible` and `pilothouse.kopf`. All
other modules are private, and may change in any release.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from pilothouse.cache.reads import Cache
from pilothouse.client.blocking import BlockingClient
from pilothouse.client.checksums import checksum
from pilothouse.client.client import Client
from pilothouse.handlers.admission import AdmissionRequest, Denied, FieldError, Invalid
from pilothouse.handlers.reconcile import Request, Requeue, RetryError, TerminalError
from pilothouse.handlers.watch import (
    Owned,
    Watch,
    annotations_changed,
    any_of,
    generation_changed,
    labels_changed,
)
from pilothouse.inputs.clock import now
from pilothouse.kube.errors import (
    AlreadyExists,
    AlreadyOwned,
    ApiError,
    ClientRevoked,
    ClusterUnreachable,
    DoesNotFit,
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
from pilothouse.typed.markers import Column, ListMap, Rule
from pilothouse.typed.quantity import Quantity

if TYPE_CHECKING:
    from pilothouse.typed.model import Condition, Model
    from pilothouse.typed.resource import Resource
else:

    def __getattr__(name: str) -> object:
        """Import the typed classes on first use, so that other operators need not load pydantic."""
        if name not in ("Condition", "Model", "Resource"):
            raise AttributeError(f"module 'pilothouse' has no attribute {name!r}")
        module = "resource" if name == "Resource" else "model"
        return getattr(import_module(f"pilothouse.typed.{module}"), name)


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
    "Column",
    "Condition",
    "Denied",
    "DoesNotFit",
    "FieldConflict",
    "FieldError",
    "Forbidden",
    "Invalid",
    "Kind",
    "ListMap",
    "Manager",
    "Model",
    "NoStatusSubresource",
    "NotFound",
    "Object",
    "Owned",
    "OwnerTerminating",
    "Quantity",
    "Request",
    "Requeue",
    "Resource",
    "RetryError",
    "Rule",
    "StaleObject",
    "TerminalError",
    "UnknownKind",
    "Watch",
    "annotations_changed",
    "any_of",
    "checksum",
    "generation_changed",
    "is_terminating",
    "labels_changed",
    "now",
    "set_controller_reference",
]
