"""Rows of format 2 that are hard to turn into clusters and scrape targets."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from django.db import connections, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.utils import ConnectionHandler
from django.utils import timezone

from controllers_app.fleet.status import Fleet
from controllers_app.models import Controller, Operator, Pause, Reconcile
from dashboard.settings import environment
from tests.support import factories as make
from tests.support.postgres import PostgresServer

FORMAT_2 = [("controllers_app", "0008_clusters"), ("webhooks_app", "0003_conversions_and_traces")]
POD = {"server": "https://10.96.0.1:443", "in_cluster": True}

# For each row: its operator, its cluster's name and uid, the address, and the reported name.
ROWS = {
    "shop east": ("shop", "east", "uid-east", "https://east:6443", "east"),
    "shop west": ("shop", "west", "uid-west", "https://west:6443", "west"),
    "shop rebuilt": ("shop", "east-uid-ne", "uid-new", "https://east:6443", "east"),
    "billing east": ("billing", "east", "uid-east", "in-cluster", "prod"),
    "mail without uid": ("mail", "east", "", "https://tunnel:1", "east"),
    "mail far": ("mail", "far", "", "https://far:6443", "far"),
    "ads pod without uid": ("ads", "east", "", "in-cluster", "east"),
    "ads west": ("ads", "west", "uid-west", "https://west:6443", "west"),
    "old": ("old", "", "", "", ""),
    "other west": ("other", "west", "3fa29c00", "https://other:6443", "west"),
    "twice with uid": ("twice", "east-2", "uid-east", "https://east:6443", "east"),
    "twice without uid": ("twice", "east", "", "https://east:6443", "east"),
    "pod with uid": ("allowed", "in-cluster", "uid-pod", "in-cluster", ""),
    "anonymous pod": ("forbidden", "in-cluster", "", "in-cluster", ""),
    "scraped": ("theirs", "east", "", "", ""),
}
# For each pause: the row that it was set on, whether it is for all clusters, and where it holds.
PAUSES = {
    "on east": ("shop east", False, {"shop east", "shop rebuilt"}),
    "on west": ("shop west", False, {"shop west"}),
    "on all": ("shop west", True, {"shop east", "shop west", "shop rebuilt"}),
    "without uid": ("mail far", False, {"mail far"}),
    # The pod's row joins the cluster east, whose uid is known only to other operators.
    "on a joined row": ("ads pod without uid", False, {"ads pod without uid", "ads west"}),
    "beside a joined row": ("ads west", False, {"ads pod without uid", "ads west"}),
    "on no cluster": ("old", False, {"old"}),
    "on either": ("twice without uid", False, {"twice with uid", "twice without uid"}),
    "on a pod": ("anonymous pod", False, {"anonymous pod"}),
}
REQUIRED = {"TextField": "", "JSONField": [], "FloatField": 0, "BigIntegerField": 0}


def store_format_2(apps):
    """Return the ids of each row's operator, controller and run."""
    operators, controllers, pauses, runs = (
        apps.get_model("controllers_app", name).objects
        for name in ("Operator", "Controller", "Pause", "Reconcile")
    )
    blank = {
        f.name: REQUIRED[t] for f in runs.model._meta.fields if (t := type(f).__name__) in REQUIRED
    }
    ids = {}
    for revision, (label, (name, cluster, uid, address, reported)) in enumerate(ROWS.items()):
        operator = operators.create(
            name=name,
            cluster=cluster,
            cluster_uid=uid,
            cluster_addresses=[address] if address else [],
            cluster_names=[reported] if reported else [],
            revision=revision,
            scraped_by_id=ids["shop east"].operator if label == "scraped" else None,
        )
        key = "site" if label == "scraped" else "widget"
        controller = controllers.create(operator=operator, key=key, name=key)
        run = runs.create(**blank, controller=controller, started_at=timezone.now())
        ids[label] = SimpleNamespace(operator=operator.pk, controller=controller.pk, run=run.pk)
    for reason, (label, all_clusters, _) in PAUSES.items():
        controller = ids[label].controller
        pauses.create(
            controller_id=controller, all_clusters=all_clusters, reason=reason, revision=0
        )
    return ids


@pytest.fixture(
    scope="module",
    params=[
        pytest.param("sqlite", marks=pytest.mark.sqlite),
        pytest.param("postgres", marks=pytest.mark.postgres),
    ],
)
def migrated(request, tmp_path_factory, django_db_blocker):
    """Makes the default database a new one, which is filled in format 2 and then migrated."""
    with ExitStack() as stack:
        url = ""
        if request.param == "postgres":
            url = stack.enter_context(PostgresServer(fsync="off")).url
        settings = environment.database(url, tmp_path_factory.mktemp("format-2"))
        stack.callback(connections.__setitem__, "default", connections["default"])
        connections["default"] = database = ConnectionHandler({"default": settings})["default"]
        stack.callback(database.close)
        with django_db_blocker.unblock():
            MigrationExecutor(database).migrate(FORMAT_2)
            executor = MigrationExecutor(database)
            ids = store_format_2(executor.loader.project_state(FORMAT_2).apps)
            executor.migrate(executor.loader.graph.leaf_nodes())
        yield ids


@pytest.fixture
def ids(migrated, django_db_blocker):
    with django_db_blocker.unblock(), transaction.atomic():
        yield migrated
        transaction.set_rollback(True)


def holds_on(reason, ids):
    reached = {each.pk for each in Fleet().pause(Pause.objects.get(reason=reason)).operators}
    return {label for label, row in ids.items() if row.operator in reached}


def test_every_row_keeps_its_id_and_its_history(ids):
    for label, row in ids.items():
        controller = Reconcile.objects.get(pk=row.run).controller
        assert (controller.pk, controller.operator_id) == (row.controller, row.operator)
        assert controller.operator.name == ROWS[label][0]
    assert set(Operator.objects.filter(name="shop").values_list("revision", flat=True)) == {2}


def test_rows_with_one_uid_or_name_share_a_cluster_and_clashing_names_get_a_suffix(ids):
    operators = {label: Operator.objects.get(pk=row.operator) for label, row in ids.items()}
    assert {
        label: (o.cluster_name, o.cluster and o.cluster.uid) for label, o in operators.items()
    } == {
        "shop east": ("east", "uid-east"),
        "shop west": ("west", "uid-west"),
        "shop rebuilt": ("east-uid-ne", "uid-new"),
        "billing east": ("east", "uid-east"),
        "mail without uid": ("east", "uid-east"),
        "mail far": ("far", None),
        "ads pod without uid": ("east", "uid-east"),
        "ads west": ("west", "uid-west"),
        "old": ("", None),
        "other west": ("west-3fa29c", "3fa29c00"),
        "twice with uid": ("east", "uid-east"),
        "twice without uid": ("east-2", None),
        "pod with uid": ("in-cluster", "uid-pod"),
        "anonymous pod": ("in-cluster-2", None),
        "scraped": ("east", "uid-east"),
    }


def test_every_pause_still_holds(ids):
    assert {reason: holds_on(reason, ids) for reason in PAUSES} == {
        reason: held for reason, (*_, held) in PAUSES.items()
    }


@pytest.mark.parametrize(
    ("label", "cluster"),
    [
        ("shop east", make.cluster("east")),
        ("shop west", make.cluster("west")),
        ("mail without uid", make.cluster("east", uid="", server="https://tunnel:1")),
        ("mail far", make.cluster("far", uid="")),
        ("mail far", make.cluster("far")),
        ("ads pod without uid", make.cluster("east", uid="", is_named=True, **POD)),
        ("old", make.cluster("west")),
        ("anonymous pod", make.cluster("", uid="", **POD)),
        ("anonymous pod", make.cluster("", uid="uid-pod", **POD)),
    ],
)
def test_an_upgraded_manager_finds_its_history_and_pauses(ids, label, cluster):
    manager = make.Reporter(ROWS[label][0], on=cluster)
    assert manager.controller().pk == ids[label].controller
    holding = {each.reason for each in Pause.objects.holding(manager.row.operator, "widget")}
    assert holding == {reason for reason, (*_, held) in PAUSES.items() if label in held}


def test_a_scraped_operator_gets_a_target_and_keeps_its_controllers(ids):
    site = Controller.objects.get(pk=ids["scraped"].controller)
    assert site.operator.scrape_target.scraper_id == ids["shop east"].operator
    assert (Fleet().controller(site).state, site.can_pause) == ("offline", False)
    make.Reporter(on=make.cluster("east"), scrapes=[make.scrape()])
    assert Fleet().controller(site).state == "running"
