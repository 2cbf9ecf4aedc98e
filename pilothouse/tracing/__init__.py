"""OpenTelemetry spans for reconciles, admissions and API calls. They hold names, never values."""
