"""The parts that all routes of the REST API share: lists, errors, permissions and export."""
