"""HTML pages about controllers."""
