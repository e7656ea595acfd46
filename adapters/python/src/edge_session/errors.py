"""The package's exceptions. No message holds a secret, a link or an attribute's value."""


class SessionError(Exception):
    """The base of the others. It is no KeyError, so that a failure is never taken for an absent value."""


class NotFromEdge(SessionError):
    """The request does not prove that the edge sent it."""


class Unreadable(SessionError):
    """An attribute has no JSON form, or a call to the edge failed."""


class Unstorable(SessionError):
    """A change can't be stored."""
