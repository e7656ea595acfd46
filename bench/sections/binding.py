"""What a session that is bound to its browser's key costs a read."""

import json
import re
import subprocess
from base64 import urlsafe_b64encode
from tempfile import NamedTemporaryFile

from .. import hosts, payload
from ..clones import Template, id_of
from ..load import Load
from ..nginx import Origin
from ..report import Report
from ..rig import Rig, Server, ensure
from ..rounds import Row, measure, ratio, show
from ..store import Store
from ..web import Client

BINDING = hosts.NO_TOUCHES + "device_binding = true\n"


def base64(data: bytes) -> str:
    return urlsafe_b64encode(data).decode().rstrip("=")


def proof(challenge: str) -> str:
    """By a new RSA key. That is the larger kind, and each read fetches it."""
    with NamedTemporaryFile() as key:
        subprocess.check_output(["openssl", "genrsa", "-out", key.name, "2048"], stderr=subprocess.DEVNULL)
        modulus = subprocess.check_output(["openssl", "rsa", "-noout", "-modulus", "-in", key.name], text=True)
        jwk = {"kty": "RSA", "n": base64(bytes.fromhex(modulus.partition("=")[2])), "e": "AQAB"}
        parts = ({"typ": "dbsc+jwt", "alg": "RS256", "jwk": jwk}, {"jti": challenge})
        signed = ".".join(base64(json.dumps(part).encode()) for part in parts)
        signature = subprocess.check_output(["openssl", "dgst", "-sha256", "-sign", key.name], input=signed.encode())
    return f"{signed}.{base64(signature)}"


def bound_cookies(edge: Server, store: Store, count: int) -> list[str]:
    with Client(edge) as client:
        login = client.ask("GET", "/seed", payload.seed_headers(0, payload.DATA, None))
        challenge = re.findall('challenge="(.*)"', login.headers["Secure-Session-Registration"])[0]
        short = client.ask("POST", "/.edge-session/device/register", {"Secure-Session-Response": proof(challenge)})
        clones = Template(edge, store, payload.DATA, login=login.cookie, beside=short.cookie).clone(count)
        # A clone's handle ends as its id does, and the short cookie is named after that.
        value = short.cookie.partition("=")[2]
        cookies = [f"{cookie}; SESSION.bound.{id_of(cookie)[-8:].decode()}={value}" for cookie in clones]
        seen = json.loads(client.ask("GET", "/echo", {"Cookie": cookies[-1]}).body)
        ensure(seen["bound"], "a clone is not bound")
    return cookies


def run(rig: Rig, report: Report) -> None:
    for host, start in hosts.BOTH.items():
        with Rig(rig.options) as own:
            origin, plain_store, bound_store = Origin(own), Store(own), Store(own)
            plain = start(own, origin, plain_store.url, config=hosts.NO_TOUCHES)
            bound = start(own, origin, bound_store.url, config=BINDING)
            count = rig.options.sessions
            plain_load = Load(plain, "/read", Template(plain, plain_store, payload.DATA).clone(count))
            bound_load = Load(bound, "/read", bound_cookies(bound, bound_store, count))
            rows = [Row(f"{host}: read", plain_load, [plain_store]), Row(f"{host}: bound", bound_load, [bound_store])]
            measure(own, origin, rows)
            show(report, rows, rows[0])
            report.at_least(f"A bound read, against another: {host}", ratio(rows[1], rows[0]), 0.9)
