"""Webhooks for two rules: a default that depends on another field, and a limit on the name."""

from pilothouse import AdmissionRequest, Client, FieldError, Invalid

from .api import Routine

LONGEST_NAME = 54  # A Job's name has at most 63 characters, and its suffix takes nine.


async def default(request: AdmissionRequest[Routine], client: Client) -> None:
    spec = request.object.spec
    if spec.timeout_minutes is None:
        spec.timeout_minutes = spec.every_minutes


async def validate(request: AdmissionRequest[Routine], client: Client) -> None:
    if len(request.object.metadata.name) > LONGEST_NAME:
        raise Invalid([FieldError.too_long("metadata.name", LONGEST_NAME)])
