"""Explains an object's state. The leading managers are asked, and history is the fallback."""
