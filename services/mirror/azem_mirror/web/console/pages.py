"""Renders pages and redirects with the console's security headers, and serves their assets."""

import hashlib
from functools import cache, partial
from http import HTTPStatus
from importlib.resources import files
from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from litestar import MediaType, Response, get
from litestar.params import FromPath

from azem_core.errors import NotFoundError
from azem_mirror.keys.roots import expiry_warning
from azem_mirror.schemas import Problem
from azem_mirror.schemas.rewinds import NOT_RECOVERED, REDO_COMMANDS, Losses
from azem_mirror.store import rewinds
from azem_mirror.web.console import filters, session
from azem_mirror.web.context import AnyRequest, mirror_of

SIGN_IN_PATH = "/console/sign-in"
HEADERS = {
    "content-security-policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
    "cache-control": "no-store",
    "referrer-policy": "same-origin",
}

_NOTICE_COOKIE = "azem_notice"
_NOTICE_SECONDS = 60

_templates = Environment(
    loader=PackageLoader("azem_mirror.web.console"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=filters.shown,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(filters.BY_NAME)
_MEDIA_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
# A page names each by its hash, so an upgrade is never served from a browser's cache.
_ASSET_HEADERS = {"cache-control": "max-age=86400", "x-content-type-options": "nosniff"}


def is_console_path(path: str) -> bool:
    return path == "/" or f"{path}/".startswith("/console/")


def render(request: AnyRequest, template: str, status: int = 200, **values: Any) -> Response[str]:
    notice = mirror_of(request).auth.cookies.verify(
        "notice", request.cookies.get(_NOTICE_COOKIE, "")
    )
    # An error page reads no database, which may be what failed.
    has_counts = status == HTTPStatus.OK and session.may(request, "inspect")
    shell = {
        "recheck": mirror_of(request).recheck.counts() if has_counts else None,
        "losses": _losses(request) if has_counts else Losses(),
        "path": request.scope["path"],
        "query": dict(request.query_params.items()),
        "principal": session.signed_in(request),
        "may": partial(session.may, request),
        "csrf": session.form_token(request),
        "notice": bytes.fromhex(notice).decode(),
        "root_warning": expiry_warning(mirror_of(request).keyring.root_expires_at),
    }
    html = _templates.get_template(template).render(shell | values)
    response = Response(html, status_code=status, media_type=MediaType.HTML, headers=HEADERS)
    if notice:
        response.delete_cookie(_NOTICE_COOKIE)
    return response


def redirect(request: AnyRequest, path: str, notice: str = "") -> Response[str]:
    """Send the browser on after a form. The next page shows `notice` once."""
    headers = HEADERS | {"location": path}
    response = Response("", status_code=303, media_type=MediaType.TEXT, headers=headers)
    if notice:
        cookies = mirror_of(request).auth.cookies
        signed = cookies.sign("notice", notice[:300].encode().hex(), _NOTICE_SECONDS)
        session.set_cookie(request, response, _NOTICE_COOKIE, signed, _NOTICE_SECONDS)
    return response


def failure(request: AnyRequest, problem: Problem, status: int) -> Response[str]:
    if status == HTTPStatus.UNAUTHORIZED and request.method == "GET":
        path, query = quote(request.scope["path"]), request.url.query
        wanted = f"{path}?{query}" if query else path
        onward = "" if wanted == "/" else f"?{urlencode({'next': wanted})}"
        return redirect(request, SIGN_IN_PATH + onward)
    title = HTTPStatus(status).phrase.capitalize()
    return render(request, "error.html", status, title=title, problem=problem)


def _losses(request: AnyRequest) -> Losses:
    with mirror_of(request).store.read() as db:
        return rewinds.losses(db)


def _asset_url(name: str) -> str:
    return f"/console/static/{name}?v={hashlib.sha256(_assets()[name]).hexdigest()[:12]}"


@get("/console/static/{name:str}")
async def asset(name: FromPath[str]) -> Response[bytes]:
    if name not in _assets():
        raise NotFoundError(name[:200], "is not a file of the console")
    media_type = _MEDIA_TYPES[name.rpartition(".")[2]]
    return Response(_assets()[name], media_type=media_type, headers=_ASSET_HEADERS)


@cache
def _assets() -> dict[str, bytes]:
    """The files that every Azem page shares, and the console's own."""
    return {
        file.name: file.read_bytes()
        for package in ("azem_core", "azem_mirror.web.console")
        for file in (files(package) / "static").iterdir()
        if file.name.rpartition(".")[2] in _MEDIA_TYPES
    }


_templates.globals.update(
    asset=_asset_url, not_recovered=NOT_RECOVERED, redo_commands=REDO_COMMANDS
)
