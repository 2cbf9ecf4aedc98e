"""One operator on two API servers, with one dashboard."""

import pytest

from pilothouse.local.redis import RedisServer
from pilothouse.testing import eventually
from tests.support.command import Server, run_to_end
from tests.support.postgres import PostgresServer
from tests.support.widgets import configured_size, copy_widget_operator, widget


class Site(Server):
    """A manager on a cluster of its own, which also serves the shared dashboard."""

    token = "one-token-for-both-replicas"

    def __init__(self, home, env, *more):
        home.mkdir()
        copy_widget_operator(home)
        run = ("run", "widget.py", "--name=shop", "--local-cluster", "--apply=crd.yaml")
        super().__init__(
            home, *run, "--leader-elect", f"--cluster-name={home.name}", *more, env=env
        )


@pytest.fixture
def shared(tmp_path):
    with PostgresServer(fsync="off") as database, RedisServer(tmp_path / "redis") as broker:
        yield {
            "PILOTHOUSE_DATABASE_URL": database.url,
            "PILOTHOUSE_REDIS_URL": broker.url,
            "PILOTHOUSE_ADMIN_TOKEN": Site.token,
        }


@pytest.mark.drill
def test_each_cluster_has_its_own_leader_history_and_pauses(tmp_path, shared):
    def states(name):
        query = {"kind": "widget", "name": name, "namespace": "default"}
        answers = east.request("GET", "explain/", params=query).json().get("results", [])
        return {each["cluster"]: each["state"] for each in answers if each["live"]}

    def column(route, field="cluster", **filters):
        return sorted({row[field] for row in east.results(route, **filters)})

    with Site(tmp_path / "east", shared).serving() as east:
        east.apply(widget("both", size=1))
        eventually(lambda: column("reconciles/") == ["east"], timeout=60)
        east.manage("pause", "widget", "--reason=before west")

        with Site(tmp_path / "west", shared, "--role=web", "--role=manager").serving() as west:
            west.apply(widget("both", size=2))
            eventually(lambda: states("both") == {"east": "paused", "west": "paused"}, timeout=60)
            assert configured_size(west, "both") is None
            leaders = [row["cluster_name"] for row in east.results("managers/") if row["leader"]]
            assert sorted(leaders) == ["east", "west"]
            eventually(lambda: column("deploys/") == ["east", "west"])
            uids = [
                site.get("namespace", "kube-system")["metadata"]["uid"] for site in (east, west)
            ]
            assert column("operators/", "cluster_uid") == sorted(uids)

            paused = east.manage("pause", "widget", "--reason=only east", "--cluster=east")
            assert paused.endswith("(every object on east): paused")
            east.apply(widget("both", size=3))
            assert "Still paused" in east.manage("resume", "widget")
            west.apply(widget("only-west", size=4))
            eventually(lambda: column("objects/", "name", cluster="west") == ["both", "only-west"])
            assert column("reconciles/", "name", q="cluster:east") == ["both"]
            assert states("only-west")["east"] == "not-found"
            assert [configured_size(site, "both") for site in (east, west)] == [1, 2]

            (pause,) = east.results("pauses/")
            assert east.request("DELETE", f"pauses/{pause['id']}/").ok
            eventually(lambda: configured_size(east, "both") == 3)


@pytest.mark.parametrize("command", [["run"], ["manifests", "--image=shop:1"]])
def test_a_bad_name_is_one_sentence(tmp_path, command):
    refused = run_to_end(tmp_path, *command, "--cluster-name=My Cluster")
    assert refused.status == 2
    assert "--cluster-name: 'My Cluster' cannot name a cluster" in refused.stderr.splitlines()[-1]
