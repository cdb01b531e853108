"""What inference knows and records, as plain data."""
