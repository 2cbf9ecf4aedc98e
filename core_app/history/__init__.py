"""The storage that reconciles, admissions and changes share: columns, indexes and roll-ups."""
