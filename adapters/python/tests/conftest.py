import django
from django.conf import settings
from edge_session import MemoryEdge

settings.configure(
    SECRET_KEY="test",
    ALLOWED_HOSTS=["testserver"],
    ROOT_URLCONF="test_django",
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes"],
    MIDDLEWARE=[
        "django.middleware.cache.UpdateCacheMiddleware",
        "edge_session.django.SessionMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
        "django.middleware.cache.FetchFromCacheMiddleware",
    ],
    SESSION_ENGINE="edge_session.django",
    EDGE_SESSION=MemoryEdge(),
)
django.setup()
