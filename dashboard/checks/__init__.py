"""The checks that find what no manager can report about itself, and store it as findings."""
