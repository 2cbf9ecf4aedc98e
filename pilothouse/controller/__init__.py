"""The `Controller` protocol, and the parts that controllers share: watches, the queue and runs."""
