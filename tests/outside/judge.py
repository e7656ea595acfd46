"""Other projects' libraries judge the edge's output: judge.py NAME < JSON, which prints JSON."""

import json
import sys

import jwt
from openapi_core import Config, OpenAPI
from openapi_core.testing import MockRequest, MockResponse
from standardwebhooks import Webhook


def webhook(secret, request):
    return Webhook(secret).verify(request["body"], dict(request["headers"]))


def token(keys, token, audience):
    key = jwt.PyJWKSet.from_dict(keys)[jwt.get_unverified_header(token)["kid"]]
    return jwt.decode(token, key, ["ES256"], audience=audience, issuer="edge-session")


def replies(document, calls):
    """Checks the document and each reply, and gives the operations that were not called."""
    api = OpenAPI.from_dict(document, Config(extra_media_type_deserializers={"application/problem+json": json.loads}))
    unused = {(method, path) for path, item in document["paths"].items() for method in item if method != "parameters"}
    for method, template, reply in calls:
        request = MockRequest("http://localhost", method, f"/.edge-session{template.replace('{', '').replace('}', '')}")
        kind = dict(reply["headers"]).get("content-type", "")
        api.validate_response(request, MockResponse(reply["body"].encode(), reply["status"], content_type=kind))
        if reply["status"] < 400:
            unused.discard((method.lower(), template))
    return sorted(unused)


json.dump({"webhook": webhook, "token": token, "replies": replies}[sys.argv[1]](**json.load(sys.stdin)), sys.stdout)
