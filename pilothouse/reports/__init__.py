"""What a manager and its dashboard tell each other: records, snapshots, findings and pauses."""
