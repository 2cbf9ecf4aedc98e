"""How findings open, last and resolve."""

import time
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from controllers_app.models import Finding, SetAsideBatch
from dashboard.checks.running import run_checks
from dashboard.collection import quotas, retention
from dashboard.collection.tasks import store_reconciles
from tests.support import factories as make
from tests.support.factories import age_findings

pytestmark = pytest.mark.django_db

LOOP = make.finding()
STANDBY = {"leader_elect": True, "leader": False}


def is_open():
    return not Finding.objects.get().resolved


def test_a_finding_lasts_from_its_cause_until_the_leader_leaves_it_out():
    shop = make.Reporter(findings=[LOOP])
    row = Finding.objects.get()
    assert row.first_seen.timestamp() == pytest.approx(LOOP["since"])
    assert (row.resolved, row.controller) == (False, shop.controller())
    shop.report(findings=[])
    assert not is_open()


def test_a_finding_follows_its_objects_and_controllers():
    both = [make.controller("one"), make.controller("two")]
    shop = make.Reporter(controllers=both, findings=[make.finding(controllers=["two"])])
    shop.report(findings=[make.finding(controllers=["one"], objects=[("", "a"), ("b", "c")])])
    row = Finding.objects.get()
    assert (row.count, row.keys, row.controller.name) == (2, ["/a", "b/c"], "one")


def test_new_wording_alone_is_written_only_now_and_then():
    shop = make.Reporter(findings=[LOOP])
    with CaptureQueriesContext(connection) as queries:
        shop.report(findings=[LOOP | {"message": "For 31 s."}])
    touching = [query["sql"] for query in queries if "controllers_app_finding" in query["sql"]]
    assert {sql.split()[0] for sql in touching} == {"SELECT"}
    age_findings(5)
    shop.report()
    assert Finding.objects.get().message == "For 31 s."
    assert timezone.now() - Finding.objects.get().last_seen < timedelta(seconds=5)


def test_a_quick_return_reopens_and_a_late_one_is_new():
    shop = make.Reporter(findings=[LOOP])
    shop.report(findings=[])
    shop.report(findings=[LOOP])
    assert (is_open(), Finding.objects.get().reopened) == (True, 1)
    shop.report(findings=[])
    age_findings(16 * 60)
    shop.report(findings=[LOOP])
    assert [row.resolved for row in Finding.objects.order_by("id")] == [True, False]


def test_silence_makes_a_finding_stale_and_does_not_resolve_it():
    make.Reporter(findings=[LOOP]).stop()
    assert not Finding.objects.get().is_stale()
    age_findings(600)
    make.Reporter("mill")
    assert is_open()
    assert Finding.objects.get().is_stale()


def test_a_restarted_manager_gets_time_to_find_it_again():
    make.Reporter(findings=[LOOP]).stop()
    age_findings(600)
    restarted = make.Reporter()
    age_findings(20)
    restarted.report()
    assert is_open()
    restarted.report(findings=[LOOP])
    assert Finding.objects.get().reopened == 0
    restarted.report(findings=[])
    assert not is_open()


@pytest.mark.parametrize(
    "idle",
    [
        STANDBY,
        {"controllers": [make.controller(state="waiting")]},
        {"cluster": {"server": "", "reachable": False, "detail": "refused"}},
    ],
    ids=["standby", "waiting", "cut off"],
)
def test_that_time_counts_only_while_it_is_at_work(idle):
    make.Reporter(findings=[LOOP]).stop()
    restarted = make.Reporter(**idle)
    age_findings(600)
    restarted.report()
    restarted.report(**{name: make.snapshot()[name] for name in idle})
    assert is_open()
    age_findings(40)
    restarted.report()
    assert not is_open()


def test_a_leader_that_loses_the_lease_and_regains_it_starts_afresh():
    shop = make.Reporter(leader_elect=True, findings=[LOOP])
    shop.report(leader=False, findings=[])
    shop.report(leader=True)
    assert is_open()


def test_what_only_a_standby_sees_stays_open_while_it_does():
    leader = make.Reporter(leader_elect=True)
    standby = make.Reporter(**STANDBY, findings=[make.finding("webhook-drift")])
    for _ in range(3):
        age_findings(30)
        standby.report()
        leader.report()
    assert (is_open(), Finding.objects.get().reopened) == (True, 0)
    age_findings(40)
    standby.report(findings=[])
    leader.report()
    assert not is_open()


def test_a_late_report_from_another_replica_does_not_reopen():
    long_ago = time.time() - 20
    leader = make.Reporter(leader_elect=True, findings=[LOOP])
    standby = make.Reporter(**STANDBY)
    standby.fall_behind()
    leader.report(findings=[])
    standby.report(findings=[LOOP], taken_at=long_ago)
    assert not is_open()


def test_dropped_records_are_a_gap_for_an_hour_even_if_their_manager_has_gone():
    last = timezone.now() - timedelta(minutes=1)
    first = last - timedelta(minutes=2)
    stopped = make.Reporter()
    stopped.heartbeat(records_dropped=1200, first_dropped_at=first, last_dropped_at=last)
    stopped.stop()
    make.Reporter("mill")
    shop = make.Reporter()
    run_checks()
    gap = Finding.objects.get()
    assert (gap.code, gap.operator.name, gap.first_seen) == ("history-gap", "shop", first)
    assert f"1,200 records were dropped from {first:%Y-%m-%d %H:%M:%S} UTC to" in gap.message
    stopped.heartbeat(last_dropped_at=last - timedelta(hours=1))
    shop.report()
    run_checks()
    assert not is_open()


def test_records_set_aside_are_a_gap_that_does_not_quote_them():
    shop = make.Reporter()
    store_reconciles(shop.identity, 1, 0, 3, '[{"secret": 1}]')
    run_checks()
    assert "3 records were set aside at " in Finding.objects.get().message
    assert "secret" not in str(Finding.objects.values().get())
    SetAsideBatch.objects.update(at=timezone.now() - timedelta(hours=1))
    run_checks()
    assert not is_open()


def test_retention_takes_resolved_findings_and_never_an_open_one():
    shop = make.Reporter(findings=[LOOP, make.finding("failing")])
    make.Reporter("stopped", findings=[LOOP]).stop()
    shop.report(findings=[LOOP])
    age_findings(8 * 86_400)
    shop.report()
    list(retention.prune())
    left = sorted(Finding.objects.values_list("operator__name", "code"))
    assert left == [("shop", "hot-loop"), ("stopped", "hot-loop")]


def test_controllers_share_the_places_for_resolved_findings(monkeypatch):
    monkeypatch.setattr(quotas, "RESOLVED_FINDINGS_KEPT", 3)
    found = [
        make.finding(key=str(n), objects=[("", str(n))], since=time.time() - 60 + n)
        for n in range(5)
    ]
    rare = make.finding(key="rare", controllers=["quiet"], since=time.time() - 3600)
    controllers = [make.controller(), make.controller("quiet")]
    make.Reporter(controllers=controllers, findings=[rare, *found]).report(findings=found[:1])
    list(retention.prune())
    assert sorted(Finding.objects.values_list("key", flat=True)) == ["0", "3", "4", "rare"]
