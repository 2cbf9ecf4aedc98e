"""kopf follows the same namespaces as the manager that hosts it."""

import kopf

from pilothouse.kopf import outages
from pilothouse.testing import eventually
from tests.support.findings import raised
from tests.support.kopf import THINGS
from tests.support.shops import Shops


def created_in():
    namespaces = []

    @kopf.on.create(THINGS)
    def created(namespace, **_):
        namespaces.append(namespace)

    return namespaces


def test_a_new_namespace_is_handled_and_a_forbidden_one_holds_no_index(cluster, run):
    @kopf.index(THINGS)
    def names(name, **_):
        return name

    shops, created = Shops(cluster), created_in()
    shops.grant_namespaces()
    first, _, _ = shops.open("a"), shops.open("c", granted=False), shops.open("x")
    run(via=shops.account.config, namespaces=[f"{shops.home}-[abc]"])
    eventually(lambda: created == [first])

    second = shops.open("b")
    eventually(lambda: created == [first, second])
    shops.grant(third := f"{shops.home}-c")
    eventually(lambda: created == [first, second, third])


def test_handlers_start_once_a_refused_list_of_namespaces_is_granted(cluster, run, monkeypatch):
    @kopf.on.startup()
    def give_up_at_once(settings, **_):
        settings.networking.error_backoffs = ()

    monkeypatch.setattr(outages, "RETRY_EVERY", 0.1)
    shops, created = Shops(cluster), created_in()
    namespace = shops.open("a")
    running = run(via=shops.account.config, namespaces=[shops.pattern])
    raised(running, "watch-failing", "cannot watch Namespaces")

    shops.grant_namespaces()
    eventually(lambda: created == [namespace])


def test_a_kopf_controller_says_that_no_namespace_matches(cluster, run):
    @kopf.on.startup()
    def turn_scanning_off(settings, **_):  # The pattern is followed all the same.
        settings.scanning.disabled = True

    shops, created = Shops(cluster), created_in()
    running = run(namespaces=[shops.pattern])
    running.wait_detail(f"No namespace matches {shops.pattern}")

    namespace = shops.open("a")
    eventually(lambda: created == [namespace])
    shops.close(namespace)
    running.wait_detail("No namespace matches")
