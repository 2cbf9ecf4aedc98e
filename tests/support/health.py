"""Asks a running manager about an object's health."""

from datetime import UTC, datetime, timedelta

from pilothouse import Kind
from pilothouse.testing import eventually
from tests.support.things import Thing

Deployment, Pod = Kind("apps/v1", "Deployment"), Kind("v1", "Pod")
Job, Event = Kind("batch/v1", "Job"), Kind("v1", "Event")


def health_answers(running, name="a", kind=Thing, *, own_only=False):
    question = {
        "type": "explain",
        "kinds": [(kind.api_version, kind.kind)],
        "namespace": running.cluster.namespace,
        "name": name,
        "own_only": own_only,
    }
    return running.thread.ask(question).result(10)["health"]


def health_of(running, name="a", kind=Thing):
    answers = health_answers(running, name, kind)
    assert answers, f"{name} has not been judged"
    return answers[0]


def becomes(running, health, *codes, name="a", kind=Thing, text="", step=0):
    """Wait for this health with exactly these reasons, the first of which has the text."""

    def check():
        running.clock.advance(step)
        answer = health_of(running, name, kind)
        found = [each["code"] for each in answer["reasons"]]
        assert (answer["health"], found) == (health, list(codes)), answer
        assert not text or text in answer["reasons"][0]["message"], answer
        return answer

    return eventually(check)


def stamp(seconds_from_now=0):
    return f"{datetime.now(UTC) + timedelta(seconds=seconds_from_now):%Y-%m-%dT%H:%M:%SZ}"


def condition(name, status, **fields):
    return {"type": name, "status": str(status), "lastTransitionTime": stamp(), **fields}


def warn(client, obj, reason="Failed", *, at=0, **fields):
    """Post an Event about the object, `at` seconds from now."""
    about = {key: obj["metadata"][key] for key in ("name", "namespace", "uid")}
    about |= {"apiVersion": obj["apiVersion"], "kind": obj["kind"]}
    event = {"type": "Warning", "reason": reason, "message": "It went wrong", **fields}
    event |= {"involvedObject": about, "source": {"component": "go"}, "lastTimestamp": stamp(at)}
    return client.create(Event.new("", metadata={"generateName": "event-"}, **event))


def pod_spec(container="app", **fields):
    return {"containers": [{"name": container, "image": "app:1"}], **fields}


def deployment(name, namespace, labels=None, **spec):
    labels = labels or {"app": name}
    template = {"metadata": {"labels": labels}, "spec": pod_spec()}
    spec = {"selector": {"matchLabels": labels}, "template": template, **spec}
    return Deployment.new(name, namespace, spec=spec)
