"""Single HTTP requests, for setting up and for checks."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPMessage
from typing import Self

from .rig import InvalidRunError, Server, ensure


@dataclass
class Answer:
    body: bytes
    cookie: str
    headers: HTTPMessage

    @property
    def location(self) -> str:
        return self.headers.get("Location", "")


class Client(HTTPConnection):
    def __init__(self, server: Server) -> None:
        super().__init__("127.0.0.1", server.port, timeout=120)
        self.server = server

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def ask(
        self, method: str, path: str, headers: Mapping[str, str] | None = None, body: str = "", status: int = 200
    ) -> Answer:
        self.request(method, path, body or None, headers or {})
        with closing(self.getresponse()) as response:
            cookie = response.getheader("Set-Cookie", "").partition(";")[0]
            answer = Answer(response.read(), cookie, response.headers)
        if response.status != status:
            raise InvalidRunError(f"{method} {path}: {response.status} {answer.body[:300]!r}\n{self.server.tail()}")
        return answer


def log_in(server: Server, count: int, one: Callable[[Client, int], str]) -> list[str]:
    """Gives the cookies that `one` gets for the numbers below `count`."""
    lanes = 4

    def lane(first: int) -> list[str]:
        with Client(server) as client:
            return [one(client, number) for number in range(first, count, lanes)]

    with ThreadPoolExecutor(lanes) as pool:
        cookies = [cookie for cookies in pool.map(lane, range(lanes)) for cookie in cookies]
    ensure(len(set(cookies) - {""}) == count, "not every login gave a cookie of its own")
    return cookies
