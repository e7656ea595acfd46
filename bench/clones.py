"""Sessions in bulk: the edge makes one, and its keys are copied under other ids, handles and users."""

import json
import struct
import time
from base64 import b64decode, b64encode
from collections.abc import Iterator

from xxhash import xxh64_intdigest

from . import payload
from .report import say
from .rig import Server, ensure
from .store import Command, Store, encode
from .web import Client

HASH = b"spring:session:sessions:"
DIGEST = b"sessionAttr:edge.digest"
# Stands for a digest in the commands. Every substitute is as long as what it replaces.
SOME_DIGEST = b"#" * 20
# Each clone has its own cart, address and history, or one entry of the edge's cache would serve them all.
PERSONAL = (b"SKU-48210", b"Alice Example", b"SKU-51000")


def id_of(cookie: str) -> bytes:
    return b64decode(cookie.partition("=")[2])


def jdk_string(text: bytes) -> bytes:
    return b"\xac\xed\x00\x05t" + struct.pack(">H", len(text)) + text


def personalize(text: bytes, number: int) -> bytes:
    for part in PERSONAL:
        text = text.replace(part, part[:-7] + b"%07d" % number)
    return text


def digest_term(name: bytes, value: bytes) -> int:
    return xxh64_intdigest(value, xxh64_intdigest(name))


class Template:
    """The one session in an empty store. With `expired`, it and its clones are due for the sweep.

    It is made with a login, unless `login` is the cookie of one. A bound one needs its short cookie `beside`.
    """

    def __init__(
        self,
        edge: Server,
        store: Store,
        data: dict[str, object],
        expired: bool = False,
        timeout: int | None = None,
        *,
        login: str = "",
        beside: str = "",
    ) -> None:
        self.store, self.count = store, 1
        headers = payload.seed_headers(0, data, 1 if expired else timeout)
        others = f"; {beside}" if beside else ""
        if login:
            headers = {"Cookie": login + others, "X-Update": payload.compact({"set": data})}
        with Client(edge) as client:
            self.id = id_of(client.ask("GET", "/seed", headers).cookie or login)
            if expired:
                time.sleep(1.1)
            else:
                seen = json.loads(client.ask("GET", "/echo", {"Cookie": self._cookie(self.id) + others}).body)
                ensure(seen["data"] == data, f"the origin did not get the whole session: {seen}")
        fields = store.call("HGETALL", HASH + self.id)
        self.handle, self.user = fields[b"sessionAttr:edge.handle"][-32:], payload.user(0).encode()
        self.interval = fields[b"maxInactiveInterval"][-4:]
        # The digest is a sum with one term for the id. A clone with a wrong one would make the edge
        # repair the ledger, which the rows that allow no write would notice.
        digest = int(fields[DIGEST][len(jdk_string(b"")) :])
        self.personal = {
            name.removeprefix(b"sessionAttr:"): value
            for name, value in fields.items()
            if any(text in value for text in PERSONAL)
        }
        self.other_terms = digest - self._terms(self.id, None)
        commands = [command for key in store.call("KEYS", "*") for command in self._copy(key)]
        commands.append([b"HSET", HASH + self.id, DIGEST, jdk_string(SOME_DIGEST)])
        self.commands = b"".join(map(encode, commands))

    def _terms(self, session_id: bytes, number: int | None) -> int:
        """Those of the digest that differ from clone to clone. With no number they are the template's own."""
        return digest_term(session_id, self.interval) + sum(
            digest_term(name, value if number is None else personalize(value, number))
            for name, value in self.personal.items()
        )

    def _names_session(self, text: bytes) -> bool:
        return any(name in text for name in (self.id, self.handle, self.user))

    def _copy(self, key: bytes) -> Iterator[Command]:
        """Events and counters are left out: no name or member of theirs is the session's."""
        call, is_own = self.store.call, self._names_session(key)
        match call("TYPE", key):
            case b"hash" if is_own:
                yield [b"HSET", key, *(word for pair in call("HGETALL", key).items() for word in pair)]
            case b"string" if is_own:
                yield [b"SET", key, call("GET", key)]
            case b"set":
                yield from ([b"SADD", key, member] for member in call("SMEMBERS", key) if self._names_session(member))
            case b"zset":
                for member in filter(self._names_session, call("ZRANGE", key, 0, -1)):
                    yield [b"ZADD", key, b"%d" % call("ZSCORE", key, member), member]
        if is_own and (expiry := call("PEXPIRETIME", key)) > 0:
            yield [b"PEXPIREAT", key, b"%d" % expiry]

    @staticmethod
    def _cookie(session_id: bytes) -> str:
        return "SESSION=" + b64encode(session_id).decode()

    def clone(self, count: int, same_user: bool = False) -> list[str]:
        """Adds sessions, each with a user of its own unless they are for the `same_user`, and gives their cookies."""
        say(f"Cloning {count:,} sessions")
        numbers = range(self.count, self.count + count)
        self.count += count
        stem = self.id[:-8]

        def commands(number: int) -> bytes:
            tail = b"%08x" % number
            digest = (self.other_terms + self._terms(stem + tail, number)) % 2**64
            named = personalize(self.commands, number).replace(self.id, stem + tail)
            named = named.replace(self.handle, self.handle[:-8] + tail)
            return named.replace(self.user, payload.user(0 if same_user else number).encode()).replace(
                SOME_DIGEST, b"%020d" % digest
            )

        self.store.pipe(map(commands, numbers))
        return [self._cookie(stem + b"%08x" % number) for number in numbers]

    def grow_to(self, total: int) -> None:
        self.clone(total - self.count)
