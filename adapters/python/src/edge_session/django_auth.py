"""Keeps django.contrib.auth's three session keys in step with the edge's login, which decides who the user is."""

from collections.abc import Iterable
from typing import Any

from django.conf import settings
from django.contrib import auth
from django.utils.crypto import salted_hmac
from django.utils.module_loading import import_string

from .session import PRIVATE_PREFIX
from .state import State

KEYS = (auth.SESSION_KEY, auth.BACKEND_SESSION_KEY, auth.HASH_SESSION_KEY)


def find_user(name: str, roles: list[str]) -> Any:
    """The default of EDGE_SESSION_FIND_USER: the user who has exactly that name, if there is one."""
    model: Any = auth.get_user_model()
    users = model._default_manager.filter(**{model.USERNAME_FIELD: name})
    # Some databases compare without regard to case, accents or trailing spaces.
    return next((user for user in users if str(user.get_username()) == name), None)


def read_keys(state: State) -> dict[str, str]:
    """The keys of this site's own login, or else those of the user whom another app has logged in."""
    if state.user is None:
        return {}
    for secret in [settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS]:
        record = state.get(_record_name(secret))
        # Spring keeps a session's attributes when another user logs in to it.
        if isinstance(record, dict) and record.get("user") == state.user:
            return {key: record[key] for key in KEYS if key in record}
    user = _hook("EDGE_SESSION_FIND_USER", find_user)(state.user, list(state.roles))
    if user is None:
        return {}
    return {
        auth.SESSION_KEY: user._meta.pk.value_to_string(user),
        auth.BACKEND_SESSION_KEY: getattr(user, "backend", None) or _default_backend(),
        auth.HASH_SESSION_KEY: user.get_session_auth_hash() if hasattr(user, "get_session_auth_hash") else "",
    }


def write_keys(state: State, keys: dict[str, str]) -> None:
    state.set(_record_name(settings.SECRET_KEY), {"user": state.user, **keys})


def identify(keys: dict[str, str]) -> tuple[str, Iterable[str] | None] | None:
    """The name and roles of the user whom the keys stand for, or None if Django would not let that user in."""
    backend: Any = auth.load_backend(keys.get(auth.BACKEND_SESSION_KEY) or _default_backend())
    user = backend.get_user(auth.get_user_model()._meta.pk.to_python(keys[auth.SESSION_KEY]))
    if user is None:
        return None
    return str(user.get_username()), _hook("EDGE_SESSION_ROLES", lambda _user: None)(user)


def _record_name(secret: str | bytes) -> str:
    # Each site has its own record. It would take another site's hash for a changed password, and log out.
    return f"{PRIVATE_PREFIX}django.{salted_hmac(__name__, 'site', secret, algorithm='sha256').hexdigest()[:8]}"


def _default_backend() -> str:
    # This import needs the app registry, which is not ready when the session engine is loaded.
    from django.contrib.auth.backends import ModelBackend

    paths: list[str] = settings.AUTHENTICATION_BACKENDS
    return next((path for path in paths if isinstance(auth.load_backend(path), ModelBackend)), paths[0])


def _hook(setting: str, default: Any) -> Any:
    hook = getattr(settings, setting, default)
    return import_string(hook) if isinstance(hook, str) else hook
