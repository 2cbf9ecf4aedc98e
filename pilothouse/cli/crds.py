"""`pilothouse crds` prints the CustomResourceDefinitions of operators' classes."""

import argparse
import sys

from pilothouse.cli import operators
from pilothouse.inputs.errors import StartupError
from pilothouse.inputs.yaml_files import dump_yaml
from pilothouse.registry.crds import crds_of

HELP = "Print the CRDs of the Resource classes that operators register. It needs no cluster."

_NO_ADDRESS = """\
# A kind here has conversions, which need the address of the manager. `pilothouse manifests` prints
# the same CRDs with that address, and `run --webhook-url` sets it while it runs.
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    operators.add_operator_arguments(parser, required=True)
    operators.add_ansible_arguments(parser)


def perform(options: argparse.Namespace) -> None:
    registry = operators.load_offline(options).registry
    if not (crds := crds_of(registry)):
        raise StartupError(
            "No CRD can be made: that needs a Resource class for each version of a kind, named in "
            "a registration such as add_controller(..., kind=Site)."
        )
    sys.stdout.write(_NO_ADDRESS * bool(registry.conversions) + dump_yaml(crds))
