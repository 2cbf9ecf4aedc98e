import pytest

from pilothouse.kube.unstored import Fate, Style, unstored


def metric(name, **target):
    return {"type": "Resource", "resource": {"name": name, "target": target}}


@pytest.mark.parametrize(
    ("sent", "stored", "fates"),
    [
        (
            [metric("cpu", utilization=80), metric("memory", value="1024Mi")],
            [metric("cpu", utilization=80), metric("memory", value="1Gi")],
            [Fate.RESPELLED],
        ),
        ([{"name": "app"}], [{"name": "sidecar"}, {"name": "app", "pull": "Always"}], []),
        ({"clusterIP": ""}, {"clusterIP": "10.0.0.1"}, [Fate.DEFAULTED]),
        (
            {"cpu": 0.5, "memory": "1Ki"},
            {"cpu": "500m", "memory": "1000"},
            [Fate.RESPELLED, Fate.REWRITTEN],
        ),
    ],
)
def test_what_became_of_an_applied_field(sent, stored, fates):
    assert [fate for _, fate in unstored({"spec": sent}, {"spec": stored}, Style.APPLY)] == fates
