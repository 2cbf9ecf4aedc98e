"""Why an object is as it is: from its leading managers if they answer, and else from history."""
