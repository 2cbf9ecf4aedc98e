from types import SimpleNamespace

import pytest

from pilothouse.controller.activity import BlockReason
from pilothouse.reports.pauses import PAUSES_TRUSTED_FOR
from pilothouse.runtime.state import ManagerState


@pytest.mark.parametrize(
    ("waited", "takeovers", "rereads"),
    [(PAUSES_TRUSTED_FOR, 1, False), (PAUSES_TRUSTED_FOR + 1, 1, True), (0, 2, True)],
)
def test_a_standby_that_may_have_missed_a_pause_rereads_before_it_leads(waited, takeovers, rereads):
    now = 0
    election = SimpleNamespace(takeovers=0, detail="", is_leader=lambda: election.takeovers > 0)
    state = ManagerState({"detail": ""}, None, election, awaits_pauses=True, clock=lambda: now)
    state.prepared.set()
    state.note_pauses_read(is_cluster_known=True)
    assert (state.blocker().reason, state.blocker().cancels_runs) == (BlockReason.STANDBY, True)

    now, election.takeovers = waited, takeovers
    assert (state.blocker() is not None) == rereads
    state.note_pauses_read(is_cluster_known=True)
    assert state.blocker() is None
