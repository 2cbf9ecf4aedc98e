"""Recognises an `--observe *` whose star a shell has replaced with file names."""

from collections.abc import Sequence
from pathlib import Path

from pilothouse.kube.kind_pattern import KindPattern


def expanded_star_problem(words: Sequence[str]) -> str | None:
    """Return an error message if the words after an `--observe` are all of this folder's files.

    Call this before the words are parsed, or the files would be loaded as operators.
    """
    if "--observe" not in words or not (files := _visible_files()):
        return None
    for index, word in enumerate(words):
        following = words[index + 1 : index + 1 + len(files)]
        if word == "--observe" and set(following) == files and not _may_be_meant(following):
            return (
                "--observe is followed by the name of every file in this folder, so the shell "
                "seems to have expanded a *. Put it in quotes: --observe '*'. "
                "If you did mean a kind, write --observe=KIND."
            )
    return None


def _visible_files() -> set[str]:
    try:
        return {each.name for each in Path().iterdir() if not each.name.startswith(".")}
    except OSError:
        return set()


def _may_be_meant(words: Sequence[str]) -> bool:
    """Return whether the words may be a kind followed by operators, as `deploy main.py` is."""
    kind, *operators = words
    try:
        is_kind = KindPattern.parse(kind).find() is not None or Path(kind).is_dir()
    except ValueError:
        return False
    return is_kind and all(each.endswith((".py", ".yaml", ".yml")) for each in operators)
