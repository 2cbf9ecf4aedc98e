"""The checks that find the problems which no manager can report, and store them as findings."""
