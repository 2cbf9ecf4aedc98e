"""Tells chat rooms, pagers, mailboxes and webhooks when a finding opens, and when it ends."""
