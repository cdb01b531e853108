"""Public training programs that run offline, at their usual size, on stand-in data."""
