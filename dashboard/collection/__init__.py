"""All between a manager and the tables: delivery, ordering, retries and pruning."""
