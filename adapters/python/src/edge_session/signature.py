"""Checks a context that the edge has signed. Only this module needs the extra `signed`."""

import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

import jwt

from .errors import NotFromEdge, Unreadable

KEYS_MAX_AGE_SECONDS = 300
# However many tokens name an unknown key, the edge is asked no more often than this.
RETRY_SECONDS = 1
CLOCK_SKEW_SECONDS = 5


class Verifier:
    def __init__(self, audience: str, fetch_keys: Callable[[], Mapping[str, Any]]) -> None:
        self._audience = audience
        self._fetch_keys = fetch_keys
        self._lock = threading.Lock()
        self._keys: dict[str, jwt.PyJWK] = {}
        self._fetched_at = self._asked_at = float("-inf")

    def verify(self, token: str) -> dict[str, Any]:
        try:
            return jwt.decode(
                token,
                self._key(jwt.get_unverified_header(token).get("kid", "")).key,
                ["ES256"],
                audience=self._audience,
                issuer="edge-session",
                leeway=CLOCK_SKEW_SECONDS,
                options={"require": ["exp"], "verify_iat": False},
            )
        except jwt.PyJWTError as error:
            raise NotFromEdge(f"Edge-Session is not signed by the edge for this app ({type(error).__name__})") from None

    def _are_fresh(self) -> bool:
        return time.monotonic() - self._fetched_at < KEYS_MAX_AGE_SECONDS

    def _key(self, key_id: str) -> jwt.PyJWK:
        if self._are_fresh() and (key := self._keys.get(key_id)):
            return key
        with self._lock:
            if time.monotonic() - self._asked_at >= RETRY_SECONDS:
                try:
                    self._keys = {key["kid"]: jwt.PyJWK(key) for key in self._fetch_keys()["keys"]}
                    self._fetched_at = time.monotonic()
                finally:
                    self._asked_at = time.monotonic()
            if not self._are_fresh():
                raise Unreadable("the edge's public keys could not be fetched")
            if key_id not in self._keys:
                raise NotFromEdge("Edge-Session is signed with a key that the edge does not publish")
            return self._keys[key_id]
