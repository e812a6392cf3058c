"""`joiner doctor`: checks what Joiner needs, and says what a takeover would do. It changes nothing."""
