"""One request's session in the contract's terms: what the edge sent, and the update that goes back."""

import copy
import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from .errors import Unreadable, Unstorable

MAX_UPDATE_BYTES = 64 * 1024
MAX_NAME_BYTES = 256
MAX_TIMEOUT_SECONDS = 10 * 365 * 24 * 3600
RESERVED_PREFIXES = ("edge.", "SPRING_SECURITY_", "org.springframework.")
RESERVED_NAME = "PRINCIPAL_NAME_INDEX_NAME"

Edit = Literal["increment", "append", "merge"]


def apply_edit(edit: Edit, value: Any, operand: Any) -> Any:
    """Does what the edge will do to the stored value. A list or a dict is changed in place."""
    if edit == "increment" and type(value) in (int, float, type(None)):
        return (value or 0) + operand
    if edit == "append" and isinstance(value, list | None):
        items = [] if value is None else value
        items.extend(operand)
        return items
    if edit == "merge" and isinstance(value, dict | None):
        members = {} if value is None else value
        for name, change in operand.items():
            if change is None:
                members.pop(name, None)
            elif isinstance(change, dict):
                inner = members.get(name)
                members[name] = apply_edit("merge", inner if isinstance(inner, dict) else None, change)
            else:
                members[name] = change
        return members
    raise Unstorable(f"{edit} does not apply to a value of type {type(value).__name__}")


def check_name(name: object) -> None:
    if not isinstance(name, str) or not 1 <= len(name.encode(errors="replace")) <= MAX_NAME_BYTES:
        raise Unstorable(f"an attribute's name must be a string of 1 to {MAX_NAME_BYTES} bytes")
    if name.startswith(RESERVED_PREFIXES) or name == RESERVED_NAME:
        raise Unstorable(f"the name {name!r} is reserved")


class State:
    """Attributes are JSON values here, and None means absent."""

    def __init__(self, context: Mapping[str, Any], fetch: Callable[[str], Mapping[str, Any]]) -> None:
        if context.get("truncated") and not context.get("link"):
            raise Unreadable("the edge gave neither all attributes' names nor a link")
        self.context = context
        self.handle: str | None = context.get("handle")
        self.user: str | None = context.get("user")
        self.roles: list[str] = list(context.get("roles") or ())
        self.is_authenticated = self.user is not None or bool(context.get("authenticated"))
        self.data: dict[str, Any] = dict(context.get("data") or {})
        self.is_closed = False
        self._fetch = fetch
        self._link: str | None = context.get("link")
        # The edge refuses to overwrite these unless the update also removes them.
        self._omitted = set(context.get("omitted") or ())
        # Stored, but not in `data`: either not fetched yet, or without a JSON form.
        self.missing = set(self._omitted)
        self._members: dict[str, Any] = {}
        self._changes: dict[str, Any] = {}
        self._edits: list[tuple[Edit, str, Any]] = []
        # These need a session to act on, which an edit may be the first to make.
        self._last_members: dict[str, Any] = {}

    @property
    def can_fetch(self) -> bool:
        return self._link is not None

    @property
    def knows_all_names(self) -> bool:
        return not (self.can_fetch and self.context.get("truncated"))

    def as_received(self) -> "State":
        return State(self.context, self._fetch)

    def is_sending(self, member: str) -> bool:
        return member in self._members

    def fetch(self) -> None:
        """Reads the attributes that did not fit in the header, once."""
        if self._link is None:
            return
        answer = self._fetch(self._link)
        knew_all_names = self.knows_all_names
        self._link = None

        def was_omitted(name: str) -> bool:
            return name in self._omitted or not (knew_all_names or name in (self.context.get("data") or ()))

        fetched = {name: value for name, value in answer["data"].items() if was_omitted(name)}
        opaque = set(filter(was_omitted, answer.get("omitted") or ()))
        self._omitted |= fetched.keys() | opaque
        self.missing = opaque - self._changes.keys()
        for name in fetched.keys() - self._changes.keys():
            value = fetched[name]
            for edit, edited, operand in self._edits:
                if edited == name:
                    value = apply_edit(edit, value, copy.deepcopy(operand))
            self.data[name] = value

    def has(self, name: str) -> bool:
        if name not in self.data and name not in self.missing and not self.knows_all_names:
            self.fetch()
        return name in self.data or name in self.missing

    def get(self, name: str) -> Any:
        if self.has(name) and name in self.missing:
            self.fetch()
        if name in self.missing:
            raise Unreadable(f"the attribute {name!r} has no JSON form, or the edge gave no link to it")
        return self.data.get(name)

    def check_open(self) -> None:
        if self.is_closed:
            raise Unstorable("the session was changed where no response head is left to carry the change")

    def set(self, name: str, value: Any) -> None:
        if not self.has(name) and value is None:
            return
        self.check_open()
        check_name(name)
        self._changes[name] = value
        self._edits = [edit for edit in self._edits if edit[1] != name]
        self.missing.discard(name)
        if value is None:
            self.data.pop(name, None)
        else:
            self.data[name] = value

    def edit(self, edit: Edit, name: str, operand: Any) -> None:
        self.check_open()
        check_name(name)
        if not self.has(name) or name in self.data:
            self.data[name] = apply_edit(edit, copy.deepcopy(self.data.get(name)), copy.deepcopy(operand))
        self._edits.append((edit, name, operand))

    def belongs_to_another(self, user: str) -> bool:
        return self.is_authenticated and self.user != user

    def login(self, user: str, roles: Iterable[str] | None) -> None:
        self.check_open()
        if not isinstance(user, str) or not user.strip() or len(user.encode()) > MAX_NAME_BYTES:
            raise Unstorable(f"a user's name must be a string of 1 to {MAX_NAME_BYTES} bytes")
        if isinstance(roles, str):
            raise TypeError("roles must be a list of names")
        if roles is None and self.user == user and self.roles:
            # A login would drop the roles that Spring or a provider gave.
            self.rotate()
            return
        if self.belongs_to_another(user):
            self._forget_stored()
            self.data = {name: value for name, value in self._changes.items() if value is not None}
        self.user, self.roles, self.is_authenticated = user, list(roles or ()), True
        self._members["login"] = {"user": user, "roles": self.roles}

    def logout(self) -> None:
        self.check_open()
        self._forget_stored()
        self._omitted.clear()
        self.user, self.roles, self.is_authenticated = None, [], False
        self._members["logout"] = True
        self.keep_only_logout()

    def keep_only_logout(self) -> None:
        self._members = {"logout": True} if "logout" in self._members else {}
        self._changes, self._edits = {}, []
        self._last_members = {name: value for name, value in self._last_members.items() if name == "revoke"}

    def _forget_stored(self) -> None:
        self.handle, self._link, self.data = None, None, {}
        self.missing.clear()

    def rotate(self) -> None:
        self.check_open()
        self._members["rotate"] = True

    def remember(self) -> None:
        self.check_open()
        self._last_members["remember"] = True

    def set_timeout(self, seconds: float) -> None:
        self.check_open()
        self._last_members["timeout"] = min(max(round(seconds), 1), MAX_TIMEOUT_SECONDS)

    def revoke_others(self) -> None:
        self.check_open()
        self._last_members["revoke"] = "others"

    def header(self) -> str:
        """The value of `Edge-Session-Update`, which is empty if nothing has changed."""
        first = dict(self._members)
        if "login" in first:
            first.pop("rotate", None)
        if removed := [name for name, value in self._changes.items() if value is None or name in self._omitted]:
            first["remove"] = removed
        if changed := {name: value for name, value in self._changes.items() if value is not None}:
            first["set"] = changed
        objects = [first, *({edit: {name: operand}} for edit, name, operand in self._edits), self._last_members]
        header = ",".join(json.dumps(one, separators=(",", ":")) for one in objects if one)
        if header and self.context.get("read_only"):
            raise Unstorable("the session is read-only, since a gateway keeps the response from the edge")
        if len(header) > MAX_UPDATE_BYTES:
            raise Unstorable(f"the update has {len(header)} bytes, and the limit is {MAX_UPDATE_BYTES}")
        return header
