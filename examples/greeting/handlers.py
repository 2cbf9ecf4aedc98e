"""Keeps a ConfigMap for each Greeting. It runs the same under `kopf run`."""

from typing import Any

import kopf
from kubernetes import client

GREETINGS = "greetings.example.com"


@kopf.on.create(GREETINGS)
def publish(spec: kopf.Spec, name: str, namespace: str | None, **_: Any) -> dict[str, str]:
    page = {"metadata": {"name": name}, "data": {"text": spec["text"]}}
    kopf.adopt(page)
    client.CoreV1Api().create_namespaced_config_map(namespace, page)
    return {"configMap": name}


@kopf.on.update(GREETINGS, field="spec.text")
def reword(new: Any, name: str, namespace: str | None, **_: Any) -> None:
    client.CoreV1Api().patch_namespaced_config_map(name, namespace, {"data": {"text": new}})


@kopf.timer(GREETINGS, interval=30)
def measure(spec: kopf.Spec, **_: Any) -> dict[str, int]:
    return {"words": len(spec["text"].split())}


@kopf.daemon(GREETINGS)
async def attend(stopped: kopf.DaemonStopped, logger: kopf.Logger, **_: Any) -> None:
    logger.info("Attending")
    await stopped.wait()


@kopf.on.delete(GREETINGS)
def take_leave(logger: kopf.Logger, **_: Any) -> None:
    logger.info("Goodbye")


@kopf.on.validate(GREETINGS, operations=["CREATE", "UPDATE"])
def has_text(spec: kopf.Spec, **_: Any) -> None:
    if not spec.get("text"):
        raise kopf.AdmissionError("A greeting needs a text")
