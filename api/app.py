"""Putting the application together."""

from importlib.metadata import version

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from rowleak.api import errors, web
from rowleak.api.auth import Authenticator
from rowleak.api.gate import Gate
from rowleak.api.routes import artifacts, health, history, jobs, schedules, scores
from rowleak.backend import Backend

ROUTERS = (
    artifacts.datasets,
    artifacts.models,
    jobs.router,
    jobs.repairs,
    scores.router,
    history.router,
    schedules.router,
    health.router,
)


def create_app(backend: Backend) -> FastAPI:
    """The API and the web pages. This kind of FastAPI serves /docs from a package's own files."""
    app = FastAPIOffline(
        title="rowleak",
        version=version("rowleak"),
        summary="Find out whether a model gives away who was in its training data.",
        static_url="/docs/static",
        # By default, the viewer has a site of its makers check the document.
        swagger_ui_parameters={"validatorUrl": None},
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
