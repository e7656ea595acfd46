"""Other projects' libraries judge the edge's output: judge.py NAME < JSON, which prints JSON."""

import json
import sys

import jwt
import kubernetes_validate
import yaml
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


def manifests(text, versions):
    """Checks each resource against the schemas of these releases of Kubernetes, and gives the resources."""
    resources = list(yaml.safe_load_all(text))
    for resource in resources:
        for version in versions:
            kubernetes_validate.validate(resource, version, strict=True)
    return resources


JUDGES = {"webhook": webhook, "token": token, "replies": replies, "manifests": manifests}
json.dump(JUDGES[sys.argv[1]](**json.load(sys.stdin)), sys.stdout)
