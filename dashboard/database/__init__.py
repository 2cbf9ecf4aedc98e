"""Database connections and their timeouts, the schema's version, and the database's size."""
