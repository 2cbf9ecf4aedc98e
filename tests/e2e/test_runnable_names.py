"""Runnables that share a name are reported wherever conflicts are."""

from pilothouse.testing import eventually
from tests.support.command import Server, run_to_end

OPERATOR = """\
async def sweep(client): pass
async def count(client): pass
def setup(manager):
    manager.add_runnable("chores", sweep)
    manager.add_runnable("chores", count)
    manager.add_runnable("chores", sweep)
"""


def test_the_command_the_api_and_the_page_name_each_claimant(tmp_path, control_plane):
    (tmp_path / "chores.py").write_text(OPERATOR)
    command = run_to_end(tmp_path, "conflicts", "chores.py")
    assert command.status == 0
    assert "warning: shared-runnable-name: chores" in command.stdout
    assert "chores.py:4: sweep (serving)\n  chores.py:5: count (serving)" in command.stdout

    server = Server(tmp_path, "run", "chores.py", "--strict", kubeconfig=control_plane.kubeconfig)
    with server.serving():
        conflicts = eventually(lambda: server.results("conflicts/"))
        lines = {each["code"]: [c["line"] for c in each["claimants"]] for each in conflicts}
        assert lines == {"shared-runnable-name": [4, 5], "duplicate-runnable": [4, 6]}
        with server.browser() as browser:
            page = browser.get(f"{server.url}/conflicts/").text
        for text in (*lines, "chores.py:4", "chores.py:5", "chores.py:6", "its own name"):
            assert text in page
