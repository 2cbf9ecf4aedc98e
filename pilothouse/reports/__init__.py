"""The data that a manager and its dashboard exchange: records, snapshots, findings and pauses."""
