"""The two ways in which starting a stack can end early."""


class StackError(Exception):
    """The stack cannot run. The message is for the user, and names the cause."""


class Interrupted(Exception):
    """A signal asked the stack to stop."""
