"""The parts that all pages share: access, formats, charts and lists of records."""
