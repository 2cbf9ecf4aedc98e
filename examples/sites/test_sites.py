from pathlib import Path

from . import v1, v2


def test_the_second_release_passes_every_check_and_still_deletes_services(cluster):
    def services():
        return len(cluster.client.list(v1.Service, cluster.namespace))

    cluster.apply(Path(__file__).parent)
    cluster.run(v1.setup, restricted=True)
    cluster.settle()
    assert services() == 12
    cluster.stop()

    cluster.run(v2.setup, restricted=True)
    cluster.settle()
    assert cluster.findings == []
    cluster.assert_idempotent()
    assert services() == 8
