"""What is said of kopf's controllers and of scraped operators, as their managers come and go."""

from django.core.management import call_command
from django.test import override_settings

from controllers_app.models import Change, Cluster, Deploy, Operator
from dashboard.collection.retention import prune
from tests.support import factories as make
from tests.support.pages import text


def theirs(api):
    return [
        (c["name"], c["state"], c["alive"]) for c in api.rows("controllers/", operator="theirs")
    ]


def problems(api):
    titles = ((each["title"], each["operator"]) for each in api.read("status/")["problems"])
    return [title for title, operator in titles if operator in ("theirs", "")]


def test_a_scraped_operator_from_its_first_failure_to_its_removal(operator, shop):
    offline = make.scrape(state="offline", detail="It is a redirect.", controllers=[], webhooks=[])
    shop.report(scrapes=[offline])
    assert theirs(operator) == [("theirs", "offline", None)]
    assert problems(operator) == ["Unreadable metrics of theirs"]

    shop.report(scrapes=[make.scrape()])
    list(prune())
    assert (theirs(operator), problems(operator)) == ([("site", "running", True)], [])
    (path,) = operator.rows("webhooks/", operator="theirs")
    assert (path["path"], path["scraped"], path["metrics"]["recent"]) == ("/check", True, 4)
    assert b'"theirs"' not in operator.get("/metrics").content
    assert operator.delete("/api/v1/operators/theirs/").status_code == 409

    shop.report(scrapes=[make.scrape(controllers=[make.figures(recent_errors=3)])])
    assert problems(operator) == ["High failure rate in site"]
    shop.report(scrapes=[offline])
    assert theirs(operator) == [("site", "offline", None)]
    shop.report(scrapes=[])
    assert (theirs(operator), operator.rows("webhooks/", operator="theirs")) == ([], [])


def test_no_figure_is_shown_once_its_scraper_is_behind_or_gone(client, viewer, shop):
    shop.report(scrapes=[make.scrape(controllers=[make.figures(queue_depth=777)])])
    client.force_login(viewer.user)
    (row,) = viewer.rows("controllers/", operator="theirs")
    urls = "/controllers/", f"/controllers/{row['id']}/"
    assert all("777" in text(client, url) for url in urls)
    assert "/check" in text(client, "/webhooks/")
    for mishap in (shop.fall_behind, shop.stop):
        mishap()
        assert not any("777" in text(client, url) for url in urls)
    assert "whether it is running is unknown" in text(client, urls[1])


def test_a_scrape_does_not_take_the_name_of_an_operator_that_is_run(viewer, shop):
    make.Reporter("theirs").stop()
    shop.report(scrapes=[make.scrape()])
    assert [name for name, *_ in theirs(viewer)] == ["widget"]
    assert "Two operators named theirs" in problems(viewer)


def test_a_starting_kopf_neither_removes_controllers_nor_is_a_deploy(operator, shop):
    handlers = [{"id": "create", "type": "create", "file": "a.py", "line": 3, "filters": ""}]
    shop.report(controllers=[make.controller("sites", handlers=handlers)])
    starting = make.controller("st", kind="", api_version="", watches=[], handlers=handlers)
    shop.report(controllers=[starting], registry_pending=True, revision="1", leading_since=1e9)
    (row,) = operator.rows("controllers/", name="sites,st")
    assert (row["name"], row["handlers"], Deploy.objects.count()) == ("sites", handlers, 0)
    assert operator.send(f"controllers/{row['id']}/reconcile/", {}).status_code == 409


def test_an_object_fails_until_the_handler_that_failed_succeeds(viewer, shop):
    shop.store(make.reconcile(still_failing="create: no quota"))
    (row,) = viewer.rows("objects/")
    assert (row["failing"], row["last_outcome"]) == (True, "success")


@override_settings(MAX_RECORDS=2)
def test_changes_are_pruned_by_age_and_by_number(shop):
    shop.store(make.change(name="old", at=1e9), *(make.change(name=name) for name in "abc"))
    list(prune())
    assert [each.name for each in Change.objects.all()] == ["c", "b"]


def test_a_second_scraper_takes_over_a_name_only_once_the_first_has_stopped(viewer, shop):
    shop.report(scrapes=[make.scrape()])
    other = make.Reporter("billing", scrapes=[make.scrape(controllers=[make.figures("other")])])
    assert (theirs(viewer), problems(viewer)) == (
        [("site", "running", True)],
        ["Two operators named theirs"],
    )
    shop.stop()
    other.report()
    assert (theirs(viewer), problems(viewer)) == ([("other", "running", True)], [])
    assert viewer.read("operators/theirs/")["scraped_by"] == "billing"


def test_no_figure_is_shown_once_its_scraper_has_lost_the_lease(viewer, shop):
    shop.report(scrapes=[make.scrape()])
    shop.report(leader=False, scrapes=[])
    assert theirs(viewer) == [("site", "offline", None)]


def test_a_scraped_operator_follows_its_scraper_to_its_cluster(viewer, shop):
    shop.report(scrapes=[make.scrape()])
    before = viewer.read("operators/theirs/")
    shop.register(make.cluster("east"))
    shop.report()
    after = viewer.read("operators/theirs/")
    assert (after["id"], before["cluster"], after["cluster"]) == (before["id"], "", "east")


def test_a_dump_of_operators_loads_without_their_managers(viewer, tmp_path):
    make.Reporter(on=make.cluster("east"), scrapes=[make.scrape()])
    dump = tmp_path / "dump.json"
    call_command("dumpdata", "controllers_app.Operator", "controllers_app.Controller", output=dump)
    Operator.objects.all().delete()
    Cluster.objects.all().delete()
    call_command("loaddata", dump)
    assert theirs(viewer) == [("site", "offline", None)]
    assert viewer.read("operators/theirs/")["cluster"] == "east"
