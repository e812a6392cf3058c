"""Turns pods that need room into NodeClaims."""
