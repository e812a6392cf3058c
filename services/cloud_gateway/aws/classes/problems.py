"""What is wrong with a class, as opposed to a call that happened to fail."""

from services.cloud_gateway.aws.clients import DENIED, AwsError

_BAD_REQUEST = ("Invalid", "Validation", "Missing", "Malformed")


class ClassProblem(Exception):
    """Trying again will not help. It ends up in a condition, so the message never quotes user data."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason, self.message = reason, message[:2000]


def is_verdict(error: AwsError) -> bool:
    """Whether AWS has judged the request. Quotas, credentials and codes that we do not know say nothing of a class."""
    bad_request = error.code.startswith(_BAD_REQUEST) and error.code != "InvalidClientTokenId"
    return not error.passing and (error.code in DENIED or bad_request)


def said(error: Exception) -> str:
    """Without the part of a denial that differs each time, so that the status is not rewritten for it."""
    return str(error).partition(" Encoded authorization failure message")[0][:2000]
