"""The pages that combine data from both apps, and the account pages."""
