"""A pytest plugin for operator authors: a real control plane, and no Django or Redis.

pytest loads it by itself once Pilothouse is installed.
"""

from pilothouse.testing.admission import Admission, admit
from pilothouse.testing.conversion import assert_round_trip
from pilothouse.testing.fixtures import cluster, control_plane
from pilothouse.testing.harness import Cluster
from pilothouse.testing.settling import eventually

__all__ = [
    "Admission",
    "Cluster",
    "admit",
    "assert_round_trip",
    "cluster",
    "control_plane",
    "eventually",
]
