from pilothouse import Kind
from pilothouse.masking import masks


def forget_secrets():
    """A test's own client shares its process, whose masks would hide what a run had missed."""
    masks._generations.clear()
    masks._generations.append(masks.ValueFinder(spell=masks.distinctive_spellings))


def policy(name, namespace, reason):
    """A policy and its binding, which refuse a `password` in one namespace, and quote it."""
    version = "admissionregistration.k8s.io/v1"
    rule = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "operations": ["CREATE", "UPDATE"],
        "resources": ["configmaps", "secrets"],
    }
    check = {
        "expression": "!has(object.data) || !('password' in object.data)",
        "messageExpression": "object.data.password + ' is too easy to guess'",
        "reason": reason,
    }
    there = {"matchLabels": {"kubernetes.io/metadata.name": namespace}}
    matched = {"resourceRules": [rule], "namespaceSelector": there}
    return [
        Kind(version, "ValidatingAdmissionPolicy").new(
            name, spec={"matchConstraints": matched, "validations": [check]}
        ),
        Kind(version, "ValidatingAdmissionPolicyBinding").new(
            name, spec={"policyName": name, "validationActions": ["Deny"]}
        ),
    ]
