"""An operator with two versions of its kind, which starts Jobs on a schedule."""
