from typing import Annotated

from common import EDGE, late, run
from edge_session.asgi import SessionMiddleware
from fastapi import Body, FastAPI, Request
from fastapi.responses import PlainTextResponse, StreamingResponse

app = FastAPI()
app.add_middleware(SessionMiddleware, edge=EDGE)


@app.post("/run")
def steps(request: Request, body: Annotated[list, Body()]):
    session = request.session
    own = {
        "register": lambda name: None,
        "login": session.login,
        "logout": session.clear,
        "user": lambda: request.user.display_name or None,
        "remember": lambda seconds: session.remember() or session.set_timeout(seconds),
    }
    return run(body, session, session, **own)


@app.get("/late")
def stream(request: Request):
    return StreamingResponse(late(request.session, "nested" in request.query_params))


@app.get("/health")
def health(request: Request):
    return PlainTextResponse(request.user.display_name or "ok")
