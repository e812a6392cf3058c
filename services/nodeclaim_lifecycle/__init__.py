"""Launches, registers and initialises NodeClaims, and keeps the status of pools."""
