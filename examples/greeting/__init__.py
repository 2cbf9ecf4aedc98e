"""A kopf operator, which knows nothing of Pilothouse."""
