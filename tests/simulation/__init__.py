"""The real services, on a fake clock, in a world that is made of one seed."""
