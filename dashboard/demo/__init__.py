"""`pilothouse demo`: the examples, and a simulated user who keeps changing their objects."""
