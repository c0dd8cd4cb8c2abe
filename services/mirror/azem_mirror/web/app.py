"""The ASGI application."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from litestar import Litestar, Request, Router
from litestar.datastructures import State
from litestar.exceptions import ValidationException
from litestar.openapi import OpenAPIConfig
from litestar.openapi.spec import Components, SecurityScheme

from azem_core import VERSION, limits
from azem_mirror.actions.cleaning import DailyCleaning
from azem_mirror.app import Mirror
from azem_mirror.schemas import API_PATH
from azem_mirror.web import health, metrics, problems
from azem_mirror.web.api import evidence, fleet, logins, push, rewinds, routes, sealing
from azem_mirror.web.api.openapi import ApiDocument, ApiPage
from azem_mirror.web.api.people import router as people_router
from azem_mirror.web.api.recheck import get_recheck
from azem_mirror.web.api.requests import router as requests_router
from azem_mirror.web.console import (
    decisions,
    login,
    marketplace_changes,
    marketplaces,
    pages,
    people,
    plugins,
    policy,
    review,
    session,
    setup,
    sign_in,
    sign_on,
    teams,
    tokens,
)
from azem_mirror.web.console.audit import audit_log
from azem_mirror.web.console.fleet import list_agents
from azem_mirror.web.console.packages import find_package
from azem_mirror.web.console.recheck import recheck_page
from azem_mirror.web.console.requests import handlers as request_pages
from azem_mirror.web.git import routes as git
from azem_mirror.web.repository.long_polls import LongPolls

# What a route may read unless it says more. The console reads a form before it knows whose it is.
_SMALL_BODY = 64 * 1024
_LARGE_BODY = 8 * limits.MIB


class _CarefulRequest(Request[Any, Any, Any]):
    async def json(self) -> Any:
        try:
            return await super().json()
        except (RecursionError, UnicodeDecodeError):  # Litestar would answer 500.
            raise ValidationException("The body nests too deeply, or is not UTF-8.") from None


def create_app(mirror: Mirror, on_startup: Callable[[], Any]) -> Litestar:
    long_polls = LongPolls(mirror)
    mirror.add_job("clean", 60, DailyCleaning(mirror.store, mirror.config).tick)

    @asynccontextmanager
    async def lifespan(_app: Litestar) -> AsyncIterator[None]:
        with mirror.running(), long_polls.open():
            on_startup()
            yield

    # Each of these checks the token before it reads a body.
    guarded = [git.router, routes.router, push.router]
    console = Router(
        "/",
        route_handlers=[
            *login.handlers,
            *(
                *sign_in.handlers,
                *sign_on.handlers,
                *people.handlers,
                *policy.handlers,
                *teams.handlers,
                *setup.handlers,
                *plugins.handlers,
                *review.handlers,
                *decisions.handlers,
                *marketplaces.handlers,
                *marketplace_changes.handlers,
                find_package,
            ),
            *request_pages,
            *(*tokens.handlers, list_agents, recheck_page, audit_log, pages.asset),
        ],
        guards=[session.refuse_forged_forms],
        include_in_schema=False,
    )
    readiness = health.Readiness(mirror, long_polls)
    shared = {
        "mirror": mirror,
        "readiness": readiness,
        "metrics": metrics.Metrics(mirror, readiness, long_polls),
        "long_polls": long_polls,
    }
    return Litestar(
        [
            health.router,
            metrics.scrape,
            Router("/", route_handlers=guarded, request_max_body_size=_LARGE_BODY),
            fleet.router,
            logins.router,
            get_recheck,
            requests_router,
            evidence.router,
            rewinds.router,
            sealing.router,
            people_router,
            routes.keys_router,
            console,
            sign_in.create_sign_in_link,
        ],
        state=State(shared),
        lifespan=[lifespan],
        exception_handlers={Exception: problems.respond},
        request_max_body_size=_SMALL_BODY,
        request_class=_CarefulRequest,
        logging_config=None,
        openapi_config=OpenAPIConfig(
            title="azem-mirror",
            version=VERSION,
            description="Send a token as `Authorization: Bearer`. An admin may do all that a "
            "reviewer may. Every error is a JSON object with subject, cause and fix.",
            path=API_PATH,
            render_plugins=[ApiPage(path="/docs"), ApiDocument()],
            use_handler_docstrings=True,
            components=Components(
                security_schemes={"token": SecurityScheme("http", scheme="bearer")}
            ),
            security=[{"token": []}],
        ),
    )
