"""Parsing `--observe`, `--progress-deadline` and `--canary`."""

import pytest

from pilothouse.cli import no_dashboard, run
from pilothouse.cli.arguments import parse
from pilothouse.cli.startup import prepare_operator
from pilothouse.inputs.errors import StartupError


@pytest.fixture
def refusal(capsys):
    def refusal(*words):
        with pytest.raises(SystemExit):
            parse("run", run, words)
        return capsys.readouterr().err

    return refusal


@pytest.fixture
def folder_with(tmp_path, monkeypatch):
    """Enters a folder with these entries, and returns what a shell makes of a star there."""

    def folder_with(names):
        for name in (".hidden", *names):
            (tmp_path / name).mkdir() if name.endswith("/") else (tmp_path / name).touch()
        monkeypatch.chdir(tmp_path)
        return [name.removesuffix("/") for name in names]

    return folder_with


@pytest.mark.parametrize("text", ["*.", "**", "cert*", "*.*.io", "*.Example.com", "apps/v1/*"])
def test_a_malformed_wildcard_is_told_the_two_forms(refusal, text):
    assert "write *.GROUP" in refusal("--observe", text)


@pytest.mark.parametrize(
    "names", [["main.py"], ["README.md", "main.py"], ["deploy/", "go.mod"], ["a_b", "src/"]]
)
def test_a_star_that_the_shell_expanded_is_recognised(refusal, folder_with, names):
    assert "--observe '*'" in refusal("--observe", *folder_with(names), "--namespace=a")


@pytest.mark.parametrize("names", [["pods"], ["widgets/"], ["deploy/", "main.py"]])
def test_a_kind_may_share_its_name_with_a_file(folder_with, names):
    words = folder_with(names)
    assert list(map(str, parse("run", run, ["--observe", *words]).observe)) == words[:1]


@pytest.mark.parametrize(("words", "seconds"), [([], 600), (["--progress-deadline=1h30m"], 5400)])
def test_the_progress_deadline_reaches_the_manager(tmp_path, words, seconds):
    words = [*words, "--observe=*", "--local-cluster", f"--data-dir={tmp_path}"]
    options = prepare_operator(parse("run", run, words)).options(cluster=None)
    assert options.progress_deadline == seconds


@pytest.mark.parametrize(
    ("text", "cause"),
    [("0s", "above 0"), ("-1m", "above 0"), ("600", "a unit"), ("1d", "like 30s")],
)
def test_a_bad_progress_deadline_is_refused(refusal, text, cause):
    assert cause in refusal(f"--progress-deadline={text}")


@pytest.mark.parametrize("text", ["0", "-1", "1001", "5%", "٣"])
def test_a_canary_is_a_small_whole_number(refusal, text):
    assert "is not a whole number from 1 to 1000" in refusal(f"--canary={text}")


def test_a_canary_needs_a_dashboard():
    with pytest.raises(StartupError, match="so drop --no-dashboard"):
        no_dashboard._start(None, parse("run", run, ["main.py", "--canary=5", "--no-dashboard"]))
