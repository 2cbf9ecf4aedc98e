"""Which managers are running, and what that means for controllers and pauses."""
