"""The SQLite database of reference images: its schema, reader, writer and maintenance."""
