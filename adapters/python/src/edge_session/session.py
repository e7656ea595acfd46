"""The session as a dict, which finds what has changed by comparing each value with a snapshot."""

import copy
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .errors import Unstorable
from .state import Edit, State, apply_edit, check_name

# A null would remove the attribute. So None is stored as no attribute, which is Java's null too, and this marker.
NULL_PREFIX = "_null."
# The adapters' own records, which no app sees.
PRIVATE_PREFIX = "_adapter."
NOT_FETCHED = object()

if TYPE_CHECKING:
    _Dict = dict[str, Any]
else:

    class _Dict(MutableMapping, dict):
        """A real dict, as JSON encoders demand, whose methods all go through the five that a subclass defines."""


def _plain_name(value: Any) -> str:
    if not isinstance(value, str | int):
        raise Unstorable("the login key holds neither a string nor a number, so LoginKey needs to_name")
    return str(value)


@dataclass(frozen=True)
class LoginKey:
    """The key under which an app keeps its user. Setting it logs in at the edge, and removing it logs out.

    to_name: from the key's value to the user's name at the edge.
    from_name: the reverse, on every request. It returns None for a user whom this app does not know.
    roles: from the key's value to the roles of a new login.
    """

    key: str = "_user_id"
    to_name: Callable[[Any], str] = _plain_name
    from_name: Callable[[str], Any] = str
    roles: Callable[[Any], Iterable[str]] | None = None


class Session(_Dict):
    """One request's session. An attribute that did not fit in the header is fetched when it is first read."""

    # Keys that live for one request. They are neither read from the edge nor sent to it.
    local_keys: frozenset[str] = frozenset()
    accessed = False

    def __init__(self, state: State, login_key: LoginKey | None = None) -> None:
        self.state = state
        self._login_key = login_key
        self._snapshots: dict[str, str] = {}
        self._assigned: set[str] = set()
        self._deleted: set[str] = set()
        if login_key:
            self.local_keys |= {login_key.key}
        self._show_stored()
        if login_key and state.user is not None and (value := login_key.from_name(state.user)) is not None:
            dict.__setitem__(self, login_key.key, value)

    @property
    def user(self) -> str | None:
        """Who is logged in, here or at any other app behind the edge."""
        return self.state.user

    @property
    def roles(self) -> list[str]:
        return list(self.state.roles)

    @property
    def handle(self) -> str | None:
        """Names the session for its whole life, and is no credential. It is None until the session is stored."""
        return self.state.handle

    @property
    def context(self) -> Mapping[str, Any]:
        """The other members of `Edge-Session` as the request brought them, such as `claims` and `csrf`."""
        return {name: value for name, value in self.state.context.items() if name not in ("data", "link")}

    def login(self, user: str, roles: Iterable[str] | None = None) -> None:
        """Logs in, with a new id. Of another user's session, only what this request has assigned is kept."""
        replaces = self.state.belongs_to_another(user)
        self.state.login(user, roles)
        if replaces:
            self._snapshots.clear()
            for name in dict.keys(self) - self._assigned:
                dict.__delitem__(self, name)

    def logout(self) -> None:
        """Ends the session. Whatever is set afterwards starts a new one."""
        self.state.logout()
        dict.clear(self)
        self._snapshots.clear()

    def clear(self) -> None:
        """The same as `logout`, since an app's login is among the keys that it clears."""
        self.logout()

    def rotate(self) -> None:
        """Gives the session a new id."""
        self.state.rotate()

    def remember(self) -> None:
        """Makes the cookie outlast the browser, with the edge's `remember_timeout`."""
        self.state.remember()

    def set_timeout(self, seconds: float) -> None:
        """Sets this session's idle limit."""
        self.state.set_timeout(seconds)

    def revoke_others(self) -> None:
        """Ends the user's other sessions."""
        self.state.revoke_others()

    def increment(self, name: str, amount: float = 1) -> None:
        """Adds to the number that is stored when the response leaves, so that parallel requests lose nothing."""
        if type(amount) not in (int, float):
            raise TypeError("amount must be a number")
        self._edit("increment", name, amount)

    def append(self, name: str, *items: Any) -> None:
        """Adds items to the stored list, as `increment` adds to a number."""
        self._edit("append", name, list(items))

    def merge(self, name: str, patch: Mapping[str, Any]) -> None:
        """Changes members of the stored dict, as `increment` changes a number. None removes a member."""
        self._edit("merge", name, dict(patch))

    def __getitem__(self, name: str) -> Any:
        if name in self and dict.get(self, name, NOT_FETCHED) is NOT_FETCHED:
            self.state.get(name)
            self._show_stored()
        return dict.__getitem__(self, name)

    def __contains__(self, name: object) -> bool:
        if not isinstance(name, str):
            return False
        self.prepare(name)
        return dict.__contains__(self, name) or (name in self.state.missing and self._is_shown(name))

    def __setitem__(self, name: str, value: Any) -> None:
        check_name(name)
        if name.startswith((NULL_PREFIX, PRIVATE_PREFIX)):
            raise Unstorable(f"the name {name!r} is reserved")
        self.prepare(name)
        if self.state.is_closed and self._snapshots.get(name) != self._text(name, value):
            self.state.check_open()
        if (login := self._login_key) and name == login.key:
            if value is not None:
                self.login(login.to_name(value), login.roles(value) if login.roles else None)
            elif dict.get(self, name) is not None:
                self.logout()
        dict.__setitem__(self, name, value)
        self._assigned.add(name)
        self._deleted.discard(name)

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        self.state.check_open()
        if self._login_key and name == self._login_key.key and self[name] is not None:
            self.logout()
        dict.pop(self, name, None)
        self._deleted.add(name)

    def __iter__(self) -> Iterator[str]:
        self.prepare(None)
        return iter(list(dict.keys(self)))

    def __len__(self) -> int:
        self.prepare(None)
        return dict.__len__(self)

    def __bool__(self) -> bool:
        return dict.__len__(self) > 0 or (not self.state.knows_all_names and len(self) > 0)

    def __ior__(self, other: Any) -> "Session":  # type: ignore[override,misc]
        self.update(other)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy or a pickle is a plain dict, with no tie to this request.
        return dict, (dict(self),)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.user!r} with {list(dict.keys(self))}>"

    def mark_accessed(self) -> None:
        self.accessed = True

    def encode(self, value: Any) -> Any:
        """From a value to what `json.dumps` takes. A framework that has its own form overrides it, and `decode`."""
        return value

    def decode(self, value: Any) -> Any:
        return value

    def prepare(self, name: str | None) -> None:
        """Runs before a key is looked up, or with None before the keys are listed."""
        if self.state.can_fetch and name is None:
            self.state.fetch()
        elif not self.state.knows_all_names and name is not None and not dict.__contains__(self, name):
            self.state.fetch()
        if self._could_fetch and not self.state.can_fetch:
            self._show_stored()

    def flush(self) -> None:
        """Moves the changes into the update. Once the state is closed, any change raises an error instead."""
        for name in [*dict.keys(self), *self._deleted]:
            self._flush(name)

    def flush_and_close(self) -> None:
        """For when the response's head leaves. The state closes even if a change can't be stored."""
        try:
            self.flush()
        finally:
            self.state.is_closed = True

    def _flush(self, name: str) -> None:
        value = dict.get(self, name, NOT_FETCHED)
        if name in self.local_keys:
            return
        if name in self._deleted:
            self.state.set(name, None)
            self.state.set(NULL_PREFIX + name, None)
            self._snapshots.pop(name, None)
            self._deleted.remove(name)
        elif value is not NOT_FETCHED and (text := self._text(name, value)) != self._snapshots.get(name):
            self.state.set(name, json.loads(text))
            self.state.set(NULL_PREFIX + name, True if value is None else None)
            self._snapshots[name] = text

    def _edit(self, edit: Edit, name: str, operand: Any) -> None:
        text = self._text(name, operand)
        self._flush(name)
        self.state.set(NULL_PREFIX + name, None)
        self.prepare(name)
        self.state.edit(edit, name, json.loads(text))
        if name not in self.state.missing:
            value = apply_edit(edit, dict.get(self, name), copy.deepcopy(operand))
            dict.__setitem__(self, name, value)
            self._snapshots[name] = self._text(name, value)

    def _is_shown(self, name: str) -> bool:
        return not (name.startswith((NULL_PREFIX, PRIVATE_PREFIX)) or name in self.local_keys or name in self._deleted)

    def _show_stored(self) -> None:
        """Adds what the state knows and the dict lacks. An attribute with no JSON form is never listed."""
        self._could_fetch = self.state.can_fetch
        for name in [name for name, value in dict.items(self) if value is NOT_FETCHED]:
            dict.__delitem__(self, name)
        stored = dict(self.state.data)
        # A value that another origin has stored since counts for more than the marker.
        if self.state.knows_all_names:
            nulls = {
                name.removeprefix(NULL_PREFIX)
                for name in [*stored, *self.state.missing]
                if name.startswith(NULL_PREFIX)
            }
            stored |= dict.fromkeys(sorted(nulls - stored.keys() - self.state.missing))
        for name, value in stored.items():
            if self._is_shown(name) and not dict.__contains__(self, name):
                value = self.decode(copy.deepcopy(value))
                dict.__setitem__(self, name, value)
                self._snapshots[name] = self._text(name, value)
        if self.state.can_fetch:
            for name in filter(self._is_shown, self.state.missing):
                dict.setdefault(self, name, NOT_FETCHED)

    def _text(self, name: str, value: Any) -> str:
        try:
            return json.dumps(self.encode(value), allow_nan=False)
        except (TypeError, ValueError, RecursionError) as error:
            raise Unstorable(f"the attribute {name!r} has no JSON form: {error}") from error
