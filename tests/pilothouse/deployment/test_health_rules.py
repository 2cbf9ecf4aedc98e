"""The rules that judging health and observing whole groups add to the role."""

import kopf
import pytest

from pilothouse import Kind, Watch
from pilothouse.inputs.errors import StartupError
from pilothouse.kopf.registration import register
from pilothouse.kube.kind_pattern import KindPattern
from tests.support.manifests import manager_of, nothing, render

Site = Kind("example.com/v1", "Site")
Deployment, Job = Kind("apps/v1", "Deployment"), Kind("batch/v1", "Job")


def granted(setup=lambda manager: None, observe=(), **options):
    """Return the verbs, by the role's namespace and `RESOURCE[.GROUP]`."""
    observed = list(map(KindPattern.parse, observe))
    return {
        (
            role["metadata"].get("namespace", ""),
            f"{rule['resources'][0]}.{rule['apiGroups'][0]}".removesuffix("."),
        ): rule["verbs"]
        for role in render(manager_of(setup), observed=observed, **options)
        if not role["metadata"]["name"].endswith("-own-pod")
        for rule in role.get("rules", ())
    }


def controller(kind=Site, **options):
    return lambda manager: manager.add_controller("a", nothing, kind=kind, **options)


def allowing(kind, *verbs, **options):
    return lambda manager: (controller()(manager), manager.allow(kind, *verbs, **options))


def kopf_on_jobs(manager):
    registry = kopf.OperatorRegistry()
    kopf.on.create("jobs", registry=registry)(nothing)
    register(manager, registry)


@pytest.mark.parametrize(
    ("options", "listed"),
    [
        ({"setup": controller()}, []),
        ({"setup": controller(owns=[Deployment])}, ["pods", "replicasets.apps"]),
        ({"setup": controller(Kind("apps/v1", "StatefulSet"))}, ["pods"]),
        ({"setup": controller(Kind("example.com/v1", "Deployment"))}, []),
        ({"setup": controller(watches=[Watch(Deployment, lambda obj, cache: [])])}, []),
        ({"setup": allowing(Job, "create")}, ["pods"]),
        ({"setup": allowing(Deployment, "get", "patch:scale")}, []),
        ({"setup": kopf_on_jobs}, ["pods"]),
        ({"observe": ["ds"]}, ["pods"]),
        ({"observe": ["*.apps"]}, ["pods", "replicasets.apps"]),
        ({"observe": ["*.example.com"]}, ["pods", "replicasets.apps"]),
        ({"observe": ["cm"]}, []),
    ],
)
@pytest.mark.parametrize("namespace", ["", "shop"])
def test_events_and_the_pods_of_judged_workloads_may_be_read(options, listed, namespace):
    rules = granted(watch_namespaces=[namespace] * bool(namespace), **options)

    assert {"list", "watch"} <= set(rules[namespace, "events"])
    below = {key: verbs for key, verbs in rules.items() if key[1] in ("pods", "replicasets.apps")}
    assert below == {(namespace, resource): ["list"] for resource in listed}


def test_a_workload_that_is_allowed_in_one_namespace_opens_only_its_pods():
    rules = granted(allowing(Job, "create", namespace="jobs"))

    assert [namespace for namespace, resource in rules if resource == "pods"] == ["jobs"]


def test_a_child_that_may_be_created_may_be_read_unless_it_is_a_secret():
    assert granted(allowing(Job, "create"))["", "jobs.batch"] == ["create", "get"]
    assert granted(allowing(Kind("v1", "Secret"), "create"))["", "secrets"] == ["create"]


def test_an_operator_with_only_webhooks_reads_no_events():
    assert ("", "events") not in granted(lambda manager: manager.add_validator(Job, nothing))


def test_a_group_is_granted_for_listing_and_watching_alone():
    workloads = (
        f"{each}.apps" for each in ("daemonsets", "deployments", "replicasets", "statefulsets")
    )
    assert granted(observe=["*.example.com"], operators=[]) == {
        **{("", resource): ["list"] for resource in (*workloads, "jobs.batch", "pods")},
        ("", "*.example.com"): ["list", "watch"],
        ("", "events"): ["list", "watch"],
        ("", "namespaces"): ["get"],
    }


def test_only_a_group_s_cluster_scoped_kinds_are_granted_outside_the_watched_namespaces():
    scopes = {"zones.example.com": False, "sites.example.com": True, "zones.other.com": False}
    rules = granted(
        observe=["*.example.com", "*.node.k8s.io"], watch_namespaces=["a"], namespaced_crds=scopes
    )

    assert ("a", "*.example.com") in rules
    assert {resource for namespace, resource in rules if not namespace} == {
        "namespaces",
        "runtimeclasses.node.k8s.io",
        "zones.example.com",
    }


def test_all_custom_kinds_are_refused_with_the_way_to_name_groups():
    with pytest.raises(StartupError, match=r"Give --observe '\*\.GROUP'"):
        granted(observe=["*"])
