import json
import os

import django
from common import EDGE, late, run
from django.conf import settings

CONTRIB = ["admin", "auth", "contenttypes", "messages"]
settings.configure(
    SECRET_KEY=os.environ["DATABASE"],
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF=__name__,
    STATIC_URL="/static/",
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": os.environ["DATABASE"]}},
    INSTALLED_APPS=[f"django.contrib.{name}" for name in CONTRIB],
    MIDDLEWARE=[
        "edge_session.django.SessionMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
        "django.contrib.messages.middleware.MessageMiddleware",
    ],
    TEMPLATES=[
        {
            "BACKEND": "django.template.backends.django.DjangoTemplates",
            "APP_DIRS": True,
            "OPTIONS": {
                "context_processors": [
                    "django.template.context_processors.request",
                    "django.contrib.auth.context_processors.auth",
                    "django.contrib.messages.context_processors.messages",
                ]
            },
        }
    ],
    MESSAGE_STORAGE="django.contrib.messages.storage.session.SessionStorage",
    PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
    CSRF_USE_SESSIONS=True,
    EDGE_SESSION=EDGE,
)
django.setup()

# ruff: noqa: E402
from django.contrib import admin, auth, messages
from django.contrib.auth.models import User
from django.core.asgi import get_asgi_application
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse, JsonResponse, StreamingHttpResponse
from django.urls import path


def account(name):
    return User.objects.get_or_create(username=name)[0]


def change_password(request):
    request.user.set_password(os.urandom(8).hex())
    request.user.save()
    auth.update_session_auth_hash(request, request.user)


def new_key(session):
    if not session.session_key:
        session.create()
    return session.session_key


def steps(request):
    own = {
        "register": lambda name: account(name) and None,
        "login": lambda name: auth.login(request, account(name)),
        "logout": lambda: auth.logout(request),
        "user": lambda: request.user.get_username() or None,
        "flash": lambda text: messages.info(request, text),
        "flashes": lambda: [str(message) for message in messages.get_messages(request)],
        "remember": request.session.set_expiry,
        "changePassword": lambda: change_password(request),
        "key": lambda: new_key(request.session),
    }
    return JsonResponse(run(json.load(request), request.session, request.session.edge, **own), safe=False)


async def async_steps(request):
    name = request.GET["name"]
    if "login" in request.GET:
        await auth.alogin(request, await User.objects.aget(username=request.GET["login"]))
    if "logout" in request.GET:
        await auth.alogout(request)
    return JsonResponse([(await request.auser()).get_username(), await request.session.aget(name)], safe=False)


def stream(request):
    chunks = late(request.session, "nested" in request.GET)

    async def for_asgi():
        for chunk in chunks:
            yield chunk

    return StreamingHttpResponse(for_asgi() if hasattr(request, "scope") else chunks)


urlpatterns = [
    path("run", steps),
    path("async", async_steps),
    path("late", stream),
    path("health", lambda request: HttpResponse(request.user.get_username() or "ok")),
    path("admin/", admin.site.urls),
]
wsgi, asgi = get_wsgi_application(), get_asgi_application()

if __name__ == "__main__":
    call_command("migrate", verbosity=0, skip_checks=False)
    User.objects.create_superuser("root", password="s3cret")
