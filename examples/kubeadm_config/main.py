"""One validator, which reports all of a KubeadmConfig's faults together."""

from collections.abc import Iterator
from dataclasses import dataclass

from pilothouse import AdmissionRequest, Client, FieldError, Invalid, Kind, Manager, Object

KubeadmConfig = Kind("bootstrap.cluster.x-k8s.io/v1beta1", "KubeadmConfig")

IGNITION_GATE = "KubeadmBootstrapFormatIgnition"


@dataclass(frozen=True)
class Validator:
    ignition_enabled: bool

    async def __call__(self, request: AdmissionRequest, client: Client) -> None:
        spec = request.object.get("spec", {})
        format_errors = check_ignition if self.ignition_enabled else forbid_ignition
        if errors := [*check_files(spec), *format_errors(spec)]:
            raise Invalid(errors)


def check_files(spec: Object) -> Iterator[FieldError]:
    paths = set()
    for index, file in enumerate(spec.get("files", [])):
        field, path = f"spec.files[{index}]", file.get("path", "")
        if "contentFrom" in file:
            if file.get("content"):
                # Quote only the path, because the content may be a secret.
                yield FieldError.invalid(field, path, "set content or contentFrom, not both")
            for key in ("name", "key"):
                if not file["contentFrom"].get("secret", {}).get(key):
                    yield FieldError.invalid(f"{field}.contentFrom.secret.{key}", "", "is empty")
        if path in paths:
            yield FieldError.invalid(f"{field}.path", path, "an earlier file has this path")
        paths.add(path)


def forbid_ignition(spec: Object) -> Iterator[FieldError]:
    detail = f"Ignition needs the feature gate {IGNITION_GATE}"
    if spec.get("format") == "ignition":
        yield FieldError.forbidden("spec.format", detail)
    if "ignition" in spec:
        yield FieldError.forbidden("spec.ignition", detail)


def check_ignition(spec: Object) -> Iterator[FieldError]:
    if spec.get("format") != "ignition":
        if "ignition" in spec:
            detail = "must be ignition when spec.ignition is set"
            yield FieldError.invalid("spec.format", spec.get("format", ""), detail)
        return

    unsupported = "not supported with Ignition"
    for index, user in enumerate(spec.get("users", [])):
        if user.get("inactive"):
            yield FieldError.forbidden(f"spec.users[{index}].inactive", unsupported)
    if spec.get("useExperimentalRetryJoin"):
        yield FieldError.forbidden("spec.useExperimentalRetryJoin", unsupported)

    disks = spec.get("diskSetup", {})
    for index, partition in enumerate(disks.get("partitions", [])):
        if (table := partition.get("tableType", "gpt")) != "gpt":
            field = f"spec.diskSetup.partitions[{index}].tableType"
            yield FieldError.invalid(field, table, "Ignition supports only gpt")
    for index, filesystem in enumerate(disks.get("filesystems", [])):
        for key in ("replaceFS", "partition"):
            if key in filesystem:
                field = f"spec.diskSetup.filesystems[{index}].{key}"
                yield FieldError.forbidden(field, unsupported)


def setup(manager: Manager) -> None:
    manager.add_validator(KubeadmConfig, Validator(manager.feature_gate(IGNITION_GATE)))
