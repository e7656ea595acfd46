"""The cart and a login in Django, in one file. Only three lines of its settings know of the edge."""

import os
import secrets
import tempfile
from pathlib import Path

import django
from django.conf import settings
from django.core.management import call_command
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from edge_session import Edge

DATABASE = tempfile.TemporaryDirectory()

settings.configure(
    EDGE_SESSION=Edge(os.environ.get("EDGE_URL", "http://127.0.0.1:3000"), secret=os.environ["ORIGIN_SECRET"]),
    SESSION_ENGINE="edge_session.django",
    MIDDLEWARE=[
        "edge_session.django.SessionMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
    ],
    SECRET_KEY=secrets.token_hex(),
    ALLOWED_HOSTS=["127.0.0.1", "localhost"],
    USE_X_FORWARDED_HOST=True,
    ROOT_URLCONF=__name__,
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": Path(DATABASE.name, "users.sqlite")}},
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes"],
    TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates", "DIRS": [Path(__file__).parent]}],
    LOGIN_REDIRECT_URL="/django/",
    LOGOUT_REDIRECT_URL="/django/",
)
django.setup()

# These can be imported only after the set-up.
from django.contrib.auth.models import User  # noqa: E402
from django.contrib.auth.views import LoginView, LogoutView  # noqa: E402


def cart(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        request.session["cart"] = [*request.session.get("cart", []), request.POST["item"]]
        return redirect("/django/")
    return render(request, "cart.html", {"user": request.user, "cart": request.session.get("cart", [])})


urlpatterns = [
    path("django/", cart),
    path("django/login", LoginView.as_view(template_name="login.html")),
    path("django/logout", LogoutView.as_view()),
]

if __name__ == "__main__":
    call_command("migrate", verbosity=0)
    User.objects.create_user("alice", password="s3cret")
    call_command("runserver", f"127.0.0.1:{os.environ.get('PORT', 4001)}", use_reloader=False)
