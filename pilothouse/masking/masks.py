"""Masks the values of Secrets in the text that a run logs or raises.

A run masks the values of every Secret that it used. The whole process also masks the most recently
used values, if they are distinctive. That is needed because an operator may read a password once
and keep it for later runs.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pilothouse.masking.spellings import distinctive_spellings, escapes, url_passwords
from pilothouse.masking.values import ValueFinder, masked

GENERATION_VALUES = 5_000
GENERATION_CHARACTERS = 4_000_000
_REFUSALS_KEPT = 100


class RunMasks:
    """The values to mask in the text of one run or one admission."""

    def __init__(self) -> None:
        self.secrets = ValueFinder()
        # The API server's message for each refused request, with its masked replacement.
        self.refusals: deque[tuple[ValueFinder, str]] = deque(maxlen=_REFUSALS_KEPT)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Make these the current masks. Tasks and `to_thread` calls in the block inherit them."""
        token = current_masks.set(self)
        try:
            yield
        finally:
            current_masks.reset(token)


current_masks: ContextVar[RunMasks | None] = ContextVar("masks", default=None)
# The values to mask in the whole process, in two generations. When the newer generation is full, a
# new one begins and the older one is forgotten.
_generations = deque([ValueFinder(spell=distinctive_spellings)], maxlen=2)


def mask(text: str) -> str:
    """Return the text with `***` in place of each masked value and each URL's password."""
    searched = list(_generations)
    if run := current_masks.get():
        searched.append(run.secrets)
        for wordings, replacement in tuple(run.refusals):
            text = masked(text, wordings.find(text), replacement)
    spans = [span for values in searched for span in values.find(text)]
    return masked(text, [*spans, *url_passwords(text)])


def add_secret_value(value: str) -> None:
    if run := current_masks.get():
        run.secrets.add(value)
    latest = _generations[-1]
    if len(latest) >= GENERATION_VALUES or latest.characters >= GENERATION_CHARACTERS:
        _generations.append(latest := ValueFinder(spell=distinctive_spellings))
    latest.add(value)


def add_refusal(message: str, replacement: str) -> None:
    """Replace the message wherever the current run's text has it, even if quoted or escaped."""
    if run := current_masks.get():
        run.refusals.append((ValueFinder([message], spell=escapes), replacement))
