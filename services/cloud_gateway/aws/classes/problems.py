"""What is wrong with a class, as opposed to a call that happened to fail."""


class ClassProblem(Exception):
    """Trying again will not help. It ends up in a condition, so the message never quotes user data."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason, self.message = reason, message[:2000]


def said(error: Exception) -> str:
    """Without the part of a denial that differs each time, so that the status is not rewritten for it."""
    return str(error).partition(" Encoded authorization failure message")[0][:2000]
