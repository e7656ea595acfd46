import json
from datetime import timedelta

import pytest
from django.contrib import auth
from django.contrib.auth.models import User
from django.core.cache import cache
from django.core.management import call_command
from django.http import JsonResponse
from django.test import Client, override_settings
from django.urls import path
from edge_session import Edge

TRUSTING = override_settings(EDGE_SESSION=Edge("http://127.0.0.1:3000", insecure_trust_any_caller=True))


def view(request):
    if "login" in request.GET:
        auth.login(request, User.objects.get(username=request.GET["login"]))
    if "logout" in request.GET:
        auth.logout(request)
    if "cart" in request.GET:
        request.session["cart"] = request.GET["cart"]
    if "days" in request.GET:
        request.session.set_expiry(timedelta(days=int(request.GET["days"])))
    answer = [request.user.get_username(), request.session.get("cart")]
    return JsonResponse(answer, safe=False, status=int(request.GET.get("status", 200)))


urlpatterns = [path("", view)]


@pytest.fixture(scope="module", autouse=True)
def users():
    call_command("migrate", verbosity=0)
    User.objects.create(username="alice")
    User.objects.create(username="gone", is_active=False)


def ask(query="", **context):
    return Client().get(f"/?{query}", headers={"edge-session": json.dumps({"handle": "h", **context})})


def test_the_test_client_logs_in_with_no_edge():
    client = Client()
    session = client.session
    session["cart"] = "tea"
    session.save()
    client.force_login(User.objects.get(username="alice"))
    assert client.post("/").json() == ["alice", "tea"]
    client.post("/?cart=mug")
    assert client.session["cart"] == "mug"
    client.logout()
    assert client.post("/").json() == ["", None]


@TRUSTING
def test_the_site_cache_keeps_users_apart_and_replays_no_update():
    cache.clear()
    assert ask(user="alice").json() == ["alice", None]
    assert ask().json() == ["", None]
    cache.clear()
    assert "login" in ask("login=alice")["Edge-Session-Update"]
    assert not cache._cache


@TRUSTING
def test_a_failed_request_stores_only_its_logout():
    assert "Edge-Session-Update" not in ask("cart=tea&login=alice&status=500")
    assert ask("logout&cart=tea&status=500", user="alice")["Edge-Session-Update"] == '{"logout":true}'


@TRUSTING
def test_only_the_edges_user_counts():
    stored = json.loads(ask("login=alice")["Edge-Session-Update"])["set"]
    planted = {auth.SESSION_KEY: "1", auth.BACKEND_SESSION_KEY: "django.contrib.auth.backends.ModelBackend"}
    for user, expected in [("alice", "alice"), (None, ""), ("Alice", ""), ("gone", "")]:
        assert ask(user=user, data={**stored, **planted}).json()[0] == expected


@TRUSTING
@override_settings(
    EDGE_SESSION_FIND_USER=lambda name, roles: User.objects.get_or_create(username=name + roles[0])[0],
    EDGE_SESSION_ROLES=lambda user: [user.username.upper()],
)
def test_the_hooks():
    assert ask(user="new", roles=["comer"]).json()[0] == "newcomer"
    assert json.loads(ask("login=alice")["Edge-Session-Update"])["login"] == {"user": "alice", "roles": ["ALICE"]}


@TRUSTING
def test_an_absolute_expiry_holds():
    assert ask("days=1")["Edge-Session-Update"].endswith('{"remember":true,"timeout":86400}')
    assert ask("days=-1")["Edge-Session-Update"] == '{"logout":true}'
    response = ask(user="alice", data={"cart": "tea", "_session_expiry": "2020-01-01T00:00:00+00:00"})
    assert (response.json(), response["Edge-Session-Update"]) == (["", None], '{"logout":true}')
