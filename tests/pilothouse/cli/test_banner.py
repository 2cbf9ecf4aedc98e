"""What `run` says once it is serving."""

from unittest.mock import Mock

from pilothouse.cli import banner


def test_it_is_one_write_so_whoever_waits_for_its_title_finds_the_address_too(monkeypatch):
    stdout = Mock(isatty=lambda: False)
    monkeypatch.setattr("sys.stdout", stdout)

    banner.show([("Dashboard", "http://127.0.0.1:8000")], "text")

    [written] = [call.args[0] for call in stdout.write.call_args_list if call.args[0]]
    assert "Pilothouse is running" in written
    assert "Dashboard  http://127.0.0.1:8000\n" in written
