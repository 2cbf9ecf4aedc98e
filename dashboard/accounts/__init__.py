"""Users, groups, grants, API tokens and sign-in links."""
