"""The joiner command and the local stack."""
