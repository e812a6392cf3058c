"""Objects, quantities and requirements. Pure."""
