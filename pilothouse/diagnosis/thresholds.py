"""When something becomes a finding. Each is set so that healthy operators stay well clear of it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Thresholds:
    # Self-triggered runs in a row that write nothing new, and for how long.
    loop_repeats: int = 10
    loop_repeats_for: float = 15
    # The same, for new values in the same fields: a rollout by percent must stay under this.
    loop_steps: int = 120
    loop_steps_for: float = 20
    # The same, touching new objects or fields all the time.
    loop_runaway: int = 2000
    # The same, for values that go neither up nor down, such as random ones.
    loop_aimless: int = 16
    loop_pace: float = 1

    lost_writes: int = 5
    lost_writes_for: float = 10

    shared_child_undos: int = 4

    recreations: int = 5
    recreations_for: float = 10
    # Twice as many are needed of a child that lives longer, if no cause is evident.
    recreation_life: float = 10

    spin_delay: float = 0.1

    queue_wait: float = 3
    queue_for: float = 30
    queue_grows_for: float = 120

    fight_returns: int = 6
    fight_for: float = 5
    fight_quiet: float = 15

    failing_attempts: int = 3
    failing_for: float = 10

    deletion_held_for: float = 30  # when what is in the way is known
    deletion_for: float = 120
    finalizer_poll: float = 5

    slow_at_least: float = 10
    slow_without_history: float = 30
    block_sample: float = 0.2
    block_quiet: float = 30

    watch_failing_for: float = 3

    observed_gap: float = 1.5  # the longest between the writes of a loop that is only observed
    behind_for: float = 60
    unready_for: float = 120

    webhook_poll: float = 10
    service_poll: float = 30
    certificate_days: float = 7
