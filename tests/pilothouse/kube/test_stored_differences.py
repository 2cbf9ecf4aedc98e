import pytest

from pilothouse.kube.stored_differences import Difference, WriteStyle, stored_differences


def metric(name, **target):
    return {"type": "Resource", "resource": {"name": name, "target": target}}


@pytest.mark.parametrize(
    ("sent", "stored", "differences"),
    [
        (
            [metric("cpu", utilization=80), metric("memory", value="1024Mi")],
            [metric("cpu", utilization=80), metric("memory", value="1Gi")],
            [Difference.RESPELLED],
        ),
        ([{"name": "app"}], [{"name": "sidecar"}, {"name": "app", "pull": "Always"}], []),
        ({"clusterIP": ""}, {"clusterIP": "10.0.0.1"}, [Difference.DEFAULTED]),
        (
            {"cpu": 0.5, "memory": "1Ki"},
            {"cpu": "500m", "memory": "1000"},
            [Difference.RESPELLED, Difference.REWRITTEN],
        ),
    ],
)
def test_what_became_of_an_applied_field(sent, stored, differences):
    assert [
        difference
        for _, difference in stored_differences({"spec": sent}, {"spec": stored}, WriteStyle.APPLY)
    ] == differences
