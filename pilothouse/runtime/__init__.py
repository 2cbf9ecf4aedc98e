"""Runs a manager against a cluster. A host, such as `pilothouse run`, uses only these names."""

from pilothouse.runtime.options import Options
from pilothouse.runtime.thread import ManagerStopped, ManagerThread

__all__ = ["ManagerStopped", "ManagerThread", "Options"]
