"""HTML pages that span the apps, and sign-in."""
