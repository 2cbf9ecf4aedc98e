"""The buffer between a manager and its shipper."""

import json

from dashboard.collection.buffer import Buffer
from tests.support.factories import admission, reconcile


def drain(buffer):
    batches = []
    while taken := buffer.take(1000, 2**30):
        batches.append([json.loads(entry.json) for entry in taken.entries])
    return batches


def names(buffer):
    return sorted(record["name"] for batch in drain(buffer) for record in batch)


def test_the_oldest_successes_go_first():
    buffer = Buffer(max_records=3)
    buffer.append(reconcile(name="error", outcome="error"))
    buffer.append(admission(name="denied", allowed=False))
    for number in range(10):
        buffer.append((admission if number % 2 else reconcile)(name=f"fine-{number}"))
    assert names(buffer) == ["denied", "error", "fine-9"]
    assert buffer.dropped.records == 9
    assert buffer.dropped.first_at <= buffer.dropped.last_at


def test_failures_go_oldest_first_once_nothing_else_is_left():
    buffer = Buffer(max_records=2)
    for name in "abc":
        buffer.append(reconcile(name=name, outcome="timeout"))
    assert (names(buffer), buffer.dropped.records) == (["b", "c"], 1)


def test_bytes_are_bounded_too():
    buffer = Buffer(max_bytes=10_000)
    for _ in range(100):
        buffer.append(reconcile(error="x" * 2000))
    assert (len(buffer), buffer.dropped.records) == (3, 97)


def test_a_batch_has_one_type_in_order_and_within_limits():
    buffer = Buffer()
    buffer.append(admission(name="a"))
    for name, outcome in zip("bcdef", ["success", "error"] * 3, strict=False):
        buffer.append(reconcile(name=name, outcome=outcome))
    assert buffer.take(10, 2**20).type == "admission"
    assert len(buffer.take(10, 1).entries) == 1
    assert [json.loads(entry.json)["name"] for entry in buffer.take(3, 2**20).entries] == [*"cde"]


def test_a_huge_text_is_cut_and_pushes_nothing_out():
    buffer = Buffer(max_bytes=100_000)
    buffer.append(reconcile())
    buffer.append(reconcile(error="x" * 10_000_000))
    ((_, huge),) = drain(buffer)
    assert huge["error"].endswith("[cut from 10000000 characters]")


def test_a_record_that_is_not_json_is_counted_not_raised():
    buffer = Buffer()
    buffer.append(reconcile(error=object()))
    assert (len(buffer), buffer.dropped.records) == (0, 1)
