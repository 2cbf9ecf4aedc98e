"""What reconciles and admissions share: their columns, and their roll-ups."""
