"""Putting the application together."""

from importlib.metadata import version

from fastapi import FastAPI

from rowleak.api import errors, web
from rowleak.api.auth import Authenticator
from rowleak.api.gate import Gate
from rowleak.api.routes import artifacts, health, history, jobs, schedules, scores
from rowleak.backend import Backend

ROUTERS = (
    artifacts.datasets,
    artifacts.models,
    jobs.router,
    scores.router,
    history.router,
    schedules.router,
    health.router,
)


def create_app(backend: Backend) -> FastAPI:
    app = FastAPI(
        title="rowleak",
        version=version("rowleak"),
        summary="Find out whether a model gives away who was in its training data.",
        # FastAPI's viewers load their scripts from outside. /openapi.json works with any viewer.
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.backend = backend
    app.state.authenticator = Authenticator(backend)
    app.add_middleware(Gate, authenticator=app.state.authenticator)
    errors.install(app)
    for router in ROUTERS:
        app.include_router(router, responses=errors.DOCUMENTED)
    web.install(app)
    return app
