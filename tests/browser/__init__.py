"""A package, so that the shared server stops after the last of these tests."""
