"""What the Python apps share. conformance.test.js describes the requests."""

import os
from urllib.request import ProxyHandler, build_opener

from edge_session import Edge

EDGE = Edge(
    os.environ["EDGE_URL"], secret=os.environ.get("SECRET"), audience=os.environ.get("AUDIENCE"), open_paths=["/health"]
)


def run(steps, session, extras, **own):
    """`extras` has increment, append and merge. `own` are the steps that each framework does in its own way."""
    actions = {
        "get": lambda name: session.get(name, "absent"),
        "set": session.__setitem__,
        "remove": session.__delitem__,
        "push": lambda name, item: session[name]["items"].append(item),
        "keys": lambda: sorted(name for name in session.keys() if not name.startswith("_")),
        "increment": extras.increment,
        "append": extras.append,
        "merge": extras.merge,
        "revokeOthers": extras.revoke_others,
        "roles": lambda: extras.roles,
        "meet": lambda url: build_opener(ProxyHandler({})).open(url).close(),
        **own,
    }
    return [actions[name](*arguments) for name, *arguments in steps]


def late(session, is_nested):
    yield "head,"
    if is_nested:
        session["cart"]["items"].append("late")
    else:
        session["cart"] = "late"
    yield "end"
