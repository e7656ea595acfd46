"""Just enough of an OpenID Connect provider to log the template's user in."""

import json
import subprocess
import time
from base64 import urlsafe_b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qsl, urlencode, urlsplit

from .payload import ROLES, compact, user
from .rig import Rig, Server, free_port
from .web import Client

ENCRYPTION_KEY = "ab" * 32
CALLBACK = "/.edge-session/oidc/corp/callback"


def encode(data: bytes) -> str:
    return urlsafe_b64encode(data).decode().rstrip("=")


class Provider:
    def __init__(self, rig: Rig) -> None:
        port = free_port()
        self.issuer = f"http://127.0.0.1:{port}"
        self.key = rig.file("key.pem", subprocess.check_output(["openssl", "genrsa", "2048"], text=True))
        modulus = subprocess.check_output(["openssl", "rsa", "-in", self.key, "-noout", "-modulus"], text=True)
        key = {"kty": "RSA", "e": "AQAB", "n": encode(bytes.fromhex(modulus.partition("=")[2]))}
        paths = {"authorization_endpoint": "/authorize", "token_endpoint": "/token", "jwks_uri": "/keys"}
        discovery = {"issuer": self.issuer} | {name: self.issuer + path for name, path in paths.items()}
        # By path. A code is redeemed before the next is given out, so one answer for `/token` will do.
        answers: dict[str, object] = {"/.well-known/openid-configuration": discovery, "/keys": {"keys": [key]}}
        self._answers = answers

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                self.rfile.read(int(self.headers.get("Content-Length", 0)))
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(answers[self.path]).encode())

            def do_POST(self) -> None:
                self.do_GET()

            def log_message(self, format: str, *args: object) -> None:
                pass

        server = rig.enter_context(ThreadingHTTPServer(("127.0.0.1", port), Handler))
        Thread(target=server.serve_forever, daemon=True).start()
        rig.callback(server.shutdown)

    def variables(self) -> dict[str, str]:
        """For an edge that guards `/read`. No recheck falls due within a run."""
        config = f"""
            [[provider]]
            name = "corp"
            issuer = "{self.issuer}"
            client_id = "edge"
            allow = "anyone"
            roles_claim = "roles"
            recheck_interval = "10h"
            [[route]]
            prefix = "/"
            forward_cookie = false
            [[route]]
            prefix = "/read"
            login_provider = "corp"
            user_header = "X-User"
        """
        return {"config": config, "encryption_key": ENCRYPTION_KEY}

    def log_in(self, edge: Server) -> tuple[str, float]:
        """The session's cookie, and the milliseconds that the callback took."""
        with Client(edge) as client:
            start = client.ask("GET", "/.edge-session/oidc/corp/login", status=302)
            asked = dict(parse_qsl(urlsplit(start.location).query))
            # About as long as Keycloak's.
            tokens = {"access_token": "a" * 1200, "refresh_token": "r" * 700, "expires_in": 36_000}
            self._answers["/token"] = tokens | {"token_type": "Bearer", "id_token": self._id_token(asked["nonce"])}
            target = f"{CALLBACK}?{urlencode({'code': 'code', 'state': asked['state']})}"
            began = time.monotonic()
            cookie = client.ask("GET", target, {"Cookie": start.cookie}, status=303).cookie
        return cookie, 1000 * (time.monotonic() - began)

    def _id_token(self, nonce: str) -> str:
        now = int(time.time())
        claims = {"iss": self.issuer, "aud": "edge", "sub": user(0), "roles": ROLES, "nonce": nonce}
        parts = ({"alg": "RS256"}, claims | {"iat": now, "exp": now + 600})
        signed = ".".join(encode(compact(part).encode()) for part in parts)
        signature = subprocess.check_output(["openssl", "dgst", "-sha256", "-sign", self.key], input=signed.encode())
        return f"{signed}.{encode(signature)}"
