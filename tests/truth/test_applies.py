"""An apply is skipped only if the real API server would have changed nothing."""

import random
from collections import Counter
from contextlib import suppress

import pytest

from pilothouse import ApiError, Kind, Owned, labels_changed
from pilothouse.client.blocking import connect
from pilothouse.kube.applying import is_applied
from tests.support.things import ConfigMap, Secret, Strict, Thing, get_thing

Deployment, Service = Kind("apps/v1", "Deployment"), Kind("v1", "Service")


def some(choose, **options):
    return {key: choose.choice(values) for key, values in options.items() if choose.random() < 0.6}


def items(choose, *options):
    return choose.sample(options, choose.randint(0, len(options)))


def deployment(choose):
    """Half of them have no value that the API server drops or respells."""
    made = with_anything(choose)
    return made if choose.random() < 0.5 else without_empties(made)


def without_empties(value):
    if isinstance(value, dict):
        kept = {key: without_empties(item) for key, item in value.items()}
        return {key: item for key, item in kept.items() if item and item != "1000m"}
    return [without_empties(item) for item in value] if isinstance(value, list) else value


def with_anything(choose):
    def container(name):
        return {"name": name, "image": choose.choice("ab")} | some(
            choose,
            args=[["a"], ["a", "b"], []],
            env=[
                items(
                    choose, {"name": "A", "value": "1"}, {"name": "B"}, {"name": "C", "value": ""}
                )
            ],
            ports=[items(choose, {"containerPort": 1}, {"containerPort": 1, "protocol": "UDP"})],
            resources=[{}, {"limits": {"cpu": "1"}}, {"limits": {"cpu": "1000m"}}],
        )

    containers = [container(name) for name in choose.sample("xy", choose.randint(1, 2))]
    template = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": containers}}
    spec = {"selector": {"matchLabels": {"a": "b"}}, "template": template}
    return {"spec": spec | some(choose, replicas=[1, 2], paused=[True, False], strategy=[{}])}


CONTENT = {
    ConfigMap: lambda choose: some(choose, data=[{}, {"a": "1"}, {"a": "2"}, {"a": "1", "b": "1"}]),
    Secret: lambda choose: some(choose, data=[{"a": "MQ=="}], stringData=[{"a": "2"}, {"b": "1"}]),
    Deployment: deployment,
    Service: lambda choose: {
        "spec": {"ports": [{"name": "a", "port": 1}, *items(choose, {"name": "b", "port": 2})]}
        | some(choose, selector=[{"a": "b"}, {"a": "b", "c": "d"}])
    },
    Strict: lambda choose: some(
        choose, spec=[{}, {"size": 1}, {"size": 1, "mode": "auto"}], status=[{"size": 1}]
    ),
    Thing: lambda choose: {
        "spec": some(choose, a=[1, True, 1.5, None, {}, {"b": 1}, [], [1], [{"b": 1}]], c=["x"])
    },
}


@pytest.mark.parametrize("kind", CONTENT, ids=lambda kind: kind.kind)
def test_what_is_skipped_would_have_changed_nothing(cluster, client, kind):
    choose, verdicts = random.Random(17), Counter()

    def made():
        metadata = some(
            choose,
            labels=[{}, {"a": "1"}, {"a": "1", "b": "2"}],
            finalizers=[items(choose, "example.com/a", "example.com/b")],
        )
        return kind.new("child", cluster.namespace, metadata=metadata, **CONTENT[kind](choose))

    stored = client.apply(sent := made())
    with connect(cluster._config, "other") as other:
        for _ in range(80):
            if (luck := choose.random()) < 0.25:
                with suppress(ApiError):  # a mixture may be invalid
                    patch = {key: value for key, value in made().items() if key != "status"}
                    stored = other.apply(patch) if luck < 0.15 else other.patch(stored, patch)
            if choose.random() < 0.35:
                sent = made() | choose.choice([{}, {"metadata": sent["metadata"]}])
            is_skipped, before = is_applied(sent, stored, "test"), stored
            with suppress(ApiError):
                stored = client.apply(sent)
            assert stored == before or not is_skipped, sent
            verdicts[is_skipped] += 1

    assert min(verdicts[True], verdicts[False]) >= 5, verdicts


@pytest.mark.parametrize(
    ("owned", "sent"),
    [(ConfigMap, 0), (Owned(ConfigMap, when=labels_changed), 1)],
    ids=["", "when"],
)
def test_a_restart_sends_no_apply_and_what_differs_is_still_corrected(cluster, client, owned, sent):
    async def reconcile(request, client):
        thing = await get_thing(request, client)
        child = ConfigMap.new("child", request.namespace, data=thing["spec"])
        assert (await client.apply(child, owner=thing))["data"] == thing["spec"]

    def restart():
        cluster.stop()
        cluster.reconciles.clear()
        cluster.run(lambda m: m.add_controller("thing", reconcile, kind=Thing, owns=[owned]))
        cluster.settle()
        return cluster._threads[0].call(
            lambda r: r.connection.api.transport.requests["200", "PATCH"]
        )

    thing = client.create(Thing.new("a", spec={"a": "1", "b": "2"}))
    restart()
    assert restart() == sent
    assert [(run["outcome"], len(run["writes"])) for run in cluster.reconciles] == [
        ("success", sent)
    ]

    client.patch(
        ConfigMap.new("child"), {"data": {"a": "edited"}, "metadata": {"labels": {"a": "b"}}}
    )
    cluster.settle()
    client.patch(thing, {"spec": {"b": None}})
    cluster.settle()
    assert client.get(ConfigMap, "child")["data"] == {"a": "1"}
