"""The commands that ask the REST API: `joiner why`, `get` and `replay`."""
