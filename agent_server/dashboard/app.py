"""The HTTP routes: static files and the JSON API."""

from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from agent_server.dashboard.access_control import API_PREFIX, AccessMiddleware
from agent_server.dashboard.catalog import Catalog
from agent_server.dashboard.sources import Source
from env_bridge.utils.errors import InputError

STATIC_DIRECTORY = Path(__file__).with_name("static")
PLOTLY_PATH = str(files("plotly") / "package_data" / "plotly.min.js")


class QueryParameters(BaseModel):
    """Every request's fields are in its query string, so no body is ever read."""

    run: str = ""
    bridge: int = Field(default=0, ge=0, lt=2**63)
    env: int = Field(default=0, ge=0, lt=2**63)
    version: int = Field(default=0, ge=0, lt=2**63)
    id: str = ""
    subgoal: str = ""


Handler = Callable[[Source, QueryParameters], Any]

GET_HANDLERS: dict[str, Handler] = {
    "mission": lambda source, _: source.get_mission(),
    "status": lambda source, _: source.get_status(),
    "history": lambda source, _: source.read_history(),
    "versions": lambda source, _: source.list_versions(),
    "glimpse": lambda source, query: source.encode_images(
        source.send_request("watch", bridge=query.bridge, env=query.env)["glimpse"]
    ),
    "questions": lambda source, _: source.encode_images(source.send_request("questions")),
}
POST_HANDLERS: dict[str, Handler] = {
    "use": lambda source, query: source.send_request("use", version=query.version),
    "follow": lambda source, _: source.send_request("follow"),
    "rollback": lambda source, _: source.send_request("rollback"),
    "label": lambda source, query: source.encode_images(
        source.send_request("label", id=query.id, subgoal=query.subgoal)
    ),
    "unlabel": lambda source, query: source.encode_images(source.send_request("unlabel", id=query.id)),
}


def make_app(catalog: Catalog, token: str, loopback_only: bool) -> AccessMiddleware:
    def make_route(name: str, handler: Handler, method: str) -> Route:
        def handle_request(request: Request) -> Response:
            query = QueryParameters.model_validate(dict(request.query_params))
            return JSONResponse(handler(catalog.get_source(query.run), query))

        return Route(API_PREFIX + name, handle_request, methods=[method])

    def handle_error(_: Request, error: Exception) -> Response:
        return PlainTextResponse(str(error), 400)

    routes = [
        Route(API_PREFIX + "runs", lambda _: JSONResponse(catalog.list_names())),
        Route(API_PREFIX + "first", lambda _: JSONResponse(catalog.find_default_name())),
        *(make_route(name, handler, "GET") for name, handler in GET_HANDLERS.items()),
        *(make_route(name, handler, "POST") for name, handler in POST_HANDLERS.items()),
        Route("/plotly.js", lambda _: FileResponse(PLOTLY_PATH, media_type="text/javascript")),
        Mount("/", StaticFiles(directory=STATIC_DIRECTORY, html=True)),
    ]
    error_handlers: dict[Any, Any] = dict.fromkeys((InputError, OSError, ValidationError), handle_error)
    return AccessMiddleware(Starlette(routes=routes, exception_handlers=error_handlers), token, loopback_only)
