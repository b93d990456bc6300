"""One request, as a page sees it, and the tables in which pages register."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar
from urllib.parse import urlencode

from starlette.datastructures import FormData, UploadFile
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from dsh_memory_mcp.base import files
from dsh_memory_mcp.base.errors import NotFound
from dsh_memory_mcp.facts import folders
from dsh_memory_mcp.memory import Caller, Memory, collections
from dsh_memory_mcp.panel import templating

T = TypeVar("T")
Handler = Callable[["Visit"], Response]

ALL = "all"
PAGE_SIZE = 50
LANGUAGE_COOKIE, THEME_COOKIE = "lmemory-language", "lmemory-theme"
PAGES: dict[str, Handler] = {}
ACTIONS: dict[tuple[str, str], Handler] = {}


def page(path: str) -> Callable[[Handler], Handler]:
    return lambda handler: PAGES.setdefault(path, handler)


def action(name: str, *paths: str) -> Callable[[Handler], Handler]:
    """A form posts to the page that shows it. If its action fails, that page is shown again with what was typed."""

    def register(handler: Handler) -> Handler:
        ACTIONS.update({(path, name): handler for path in paths})
        return handler

    return register


@dataclass(frozen=True)
class Site:
    """What lasts from one request to the next."""

    base: str
    project: Path | None
    messages: list[tuple[str, str]] = field(default_factory=list)  # for the page after a redirect, with their tone


@dataclass(frozen=True)
class Paged(Generic[T]):
    items: list[T]
    total: int
    number: int

    @property
    def last(self) -> int:
        return max(1, -(-self.total // PAGE_SIZE))


@dataclass
class Visit:
    site: Site
    request: Request
    path: str
    form: FormData
    error: str | None = None
    status: int = 200

    def asked(self, name: str) -> str:
        return self.request.query_params.get(name, "")

    def number(self, name: str) -> int:
        """A page or line number from the address."""
        text = self.asked(name)
        return max(int(text), 1) if text.isdecimal() and len(text) < 10 else 1

    def sent(self, name: str) -> str:
        """A field of the form. Browsers send every line break as CRLF."""
        return "\n".join(each for each in self.form.getlist(name) if isinstance(each, str)).replace("\r\n", "\n")

    def upload(self, name: str) -> bytes:
        file = self.form.get(name)
        return file.file.read() if isinstance(file, UploadFile) else b""

    @cached_property
    def edits(self) -> dict[str, str]:
        """The fields that the person changed. Each comes with a twin that holds what the page showed."""
        names = (key.removeprefix("was.") for key in self.form if key.startswith("was."))
        return {name: self.sent(name) for name in names if self.sent(name) != self.sent(f"was.{name}")}

    @cached_property
    def projects(self) -> list[Path]:
        return sorted({*filter(None, [self.site.project]), *collections.project_folders()})

    @property
    def project(self) -> Path | None:
        """The one that the page shows. None stands for all."""
        chosen = self.asked("project")
        return None if chosen == ALL else Path(chosen) if chosen else self.site.project

    @property
    def all_projects(self) -> bool:
        return self.project is None

    def project_holding(self, file: str | Path) -> Path | None:
        """A fact file's project, where the page shows several."""
        project = folders.holding(Path(file)).project if self.all_projects else None
        return project.resolve() if project and project.resolve() in self.projects else None

    @cached_property
    def memory(self) -> Memory:
        """That of the chosen project. Among all projects, a page about one fact names that fact's in `of`."""
        chosen = self.asked("of") or self.asked("project")
        if chosen in ("", ALL):
            return Memory.open(Caller("panel", self.site.project))
        if Path(chosen) not in self.projects:
            raise NotFound(f"{chosen!r:.200} is not a registered project. Add it under Collections.")
        return Memory.open(Caller("panel", chosen))

    @property
    def offset(self) -> int:
        return (self.number("page") - 1) * PAGE_SIZE

    def paged(self, items: list[T]) -> Paged[T]:
        return Paged(items[self.offset : self.offset + PAGE_SIZE], len(items), self.number("page"))

    def url(self, path: str, /, **query: object) -> str:
        """The project is part of every address, so that each tab keeps its own."""
        given = {name: str(value) for name, value in ({"project": self.asked("project")} | query).items() if value}
        return f"{self.site.base}{path}?{urlencode(given, errors='replace')}".removesuffix("?")

    def here(self, **changes: object) -> str:
        return self.url(self.path, **dict(self.request.query_params) | changes)

    @cached_property
    def plain_memory(self) -> Memory:
        """For what must work even when the address names a project that is gone."""
        return Memory.open(Caller("panel"))

    @cached_property
    def language(self) -> str:
        """The switch on the page, else the setting, else the browser's."""
        browser = self.request.headers.get("accept-language", "").lower()[:2]
        choices = (self.request.cookies.get(LANGUAGE_COOKIE), self.plain_memory.settings.language, browser)
        return next((choice for choice in choices if choice in ("zh", "en")), "en")

    @property
    def theme(self) -> str:
        chosen = self.request.cookies.get(THEME_COOKIE, "")
        return chosen if chosen in ("light", "dark") else "auto"

    def say(self, text: str, /, **values: object) -> str:
        """`text` in the page's language. Without `values` it may be stored text, whose braces mean nothing."""
        translated = templating.translate(self.language, text)
        return translated.format(**values) if values else translated

    def render(self, template: str, /, **context: Any) -> Response:
        failure = [("error", self.error)] if self.error else []
        messages = dict.fromkeys([*failure, *self.site.messages, *self._notices()])
        self.site.messages.clear()
        html = templating.render(template, visit=self, _=self.say, url=self.url, messages=messages, **context)
        return HTMLResponse(files.printable(html), self.status)

    def done(self, message: str, address: str | None = None) -> Response:
        """Redirect, so that reloading repeats nothing."""
        self.site.messages.append(("done", message))
        self.keep_notices()
        return RedirectResponse(address or self.here(), 303)

    def keep_notices(self) -> None:
        """For the next page, when this reply is not one."""
        self.site.messages.extend(self._notices())

    def _notices(self) -> list[tuple[str, str]]:
        return [("notice", notice) for notice in self.memory.notices] if "memory" in vars(self) else []
