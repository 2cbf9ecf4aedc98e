"""The counts and times that the rules in docs/findings.md share. Times are in seconds."""

from pilothouse.controller import origins

FEW = 3  # This many failures, polls or good runs are no longer a coincidence.
REPEATS = 5  # An event that happens this many times counts as repeating.
LOOP_RUNS = 10  # This many runs that write nothing new are a loop.
LONG_LOOP_RUNS = 75  # This many runs that write new values but make no progress are a loop.

QUICK = 1  # An event that follows within this time counts as immediate.
NOTICEABLE = 3  # A user notices a wait or an outage of this length.
SOON = origins.SOON  # A run that asks for the next one within this time is retrying.
# Repeats must span this time to be a finding. They are over after this long a silence.
LASTING = 10
PATIENCE = 30  # The wait before reporting a delay whose cause is known.
OVERDUE = 120  # The wait before reporting a delay whose cause is not known.
LONGEST_GAP = 900  # Something that repeats more slowly than this is not counted.
