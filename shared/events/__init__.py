"""Event types, the log and the commit gate."""
