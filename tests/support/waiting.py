"""Polling for things that other processes do."""

import time

POLL_S = 0.1


def eventually(check, timeout=60, message=None, poll_s=POLL_S):
    """Return the first truthy result of `check()`. A failed `assert` inside it counts as "not yet".

    So a check made of asserts ends with `return True`; the last failed assert is shown if time runs out.
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while True:
        result = failure = None
        try:
            if result := check():
                return result
        except AssertionError as error:
            failure = error
        if time.monotonic() > deadline:
            raise AssertionError(f"{message or 'not true'} after {timeout} s: {failure or repr(result)}") from failure
        time.sleep(poll_s)


def consistently(check, duration=3, message=None):
    """Fail as soon as `check()` is falsy, at any time in the next `duration` seconds."""
    __tracebackhide__ = True
    deadline = time.monotonic() + duration
    while True:
        result = check()
        assert result, f"{message or 'did not stay true'}: {result!r}"
        if time.monotonic() > deadline:
            return
        time.sleep(POLL_S)
