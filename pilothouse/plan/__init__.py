"""`pilothouse plan`: runs reconcilers against a live cluster, with every write as a dry run."""
