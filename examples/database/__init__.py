"""The operator that the tutorial builds."""
