"""The HTML pages about controllers, findings, objects, deploys and the audit log."""
