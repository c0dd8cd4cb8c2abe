"""Every failure leaves the server as subject, cause and fix: in JSON, or as a console page."""

from typing import Any

from litestar import Response
from litestar.exceptions import HTTPException
from litestar.params import ParameterKwarg

from azem_core import errors, limits, login
from azem_mirror.auth.authenticator import PersonError, UnauthenticatedError
from azem_mirror.auth.failures import TooManyFailuresError
from azem_mirror.log import log
from azem_mirror.schemas import API_PATH, Problem
from azem_mirror.store import engines
from azem_mirror.web.console import pages
from azem_mirror.web.context import AnyRequest

_STATUSES = (
    (UnauthenticatedError, 401),
    (errors.RefusedError, 403),
    (errors.NotFoundError, 404),
    (errors.ConflictError, 409),
    (errors.UnreachableError, 502),
    (errors.AzemError, 400),
)


def respond(request: AnyRequest, error: Exception) -> Response[Any]:
    if pages.is_console_path(request.scope["path"]):
        usage = "Check the address, or go back and retry."
        problem, status, headers = describe(request.scope, error, usage)
        page = pages.failure(request, problem, status)
        if status == 429:
            page.headers.update(headers)
        return page
    problem, status, headers = describe(request.scope, error)
    return Response(problem, status_code=status, headers=headers)


def describe(
    scope: Any, error: Exception, usage: str = f"See {API_PATH}/docs."
) -> tuple[Problem, int, dict[str, str]]:
    subject = f"{scope['method']} {scope['path'][:200]}"
    if isinstance(error, TooManyFailuresError):
        return Problem.of(error), 429, error.headers
    if isinstance(error, HTTPException) and error.status_code == 413:
        largest = limits.in_words(scope["route_handler"].resolve_request_max_body_size() or 0)
        return Problem(subject, f"is larger than {largest}", "Send less at once."), 413, {}
    if isinstance(error, errors.AzemError):
        status = next(status for kind, status in _STATUSES if isinstance(error, kind))
        headers = {"www-authenticate": "Bearer"} if status == 401 else {}
        headers |= {login.PERSON_HEADER: "true"} if isinstance(error, PersonError) else {}
        return Problem.of(error), status, headers
    if isinstance(error, HTTPException) and error.status_code < 500:
        fields = error.extra if isinstance(error.extra, list) else []
        cause = "; ".join(f"{_as_sent(scope, field)}: {field.get('message')}" for field in fields)
        problem = Problem(subject, cause or error.detail, usage)
        return problem, error.status_code, error.headers or {}
    if reason := engines.outage(error):
        log.error("the database failed", request=subject, error=reason)
        return Problem("the mirror", "cannot use its database", "Try again shortly."), 503, {}
    log.error("request failed", request=subject, exc_info=error)
    return Problem(subject, "failed unexpectedly", "The mirror's log has the details."), 500, {}


def _as_sent(scope: Any, field: dict[str, Any]) -> str:
    """Name a bad value as the request does. Litestar gives the name of the handler's argument."""
    key = str(field.get("key"))
    argument = scope["route_handler"].parsed_fn_signature.parameters.get(key)
    if argument and isinstance(argument.kwarg_definition, ParameterKwarg):
        return argument.kwarg_definition.name or key
    return key
