"""Why an object is as it is, from what only the running manager knows. It changes nothing."""
