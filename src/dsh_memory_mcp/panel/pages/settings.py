"""Settings. The key can be set and removed, and is never sent to the browser."""

from dataclasses import dataclass

from starlette.responses import Response

from dsh_memory_mcp.base import files, settings
from dsh_memory_mcp.base.errors import Conflict
from dsh_memory_mcp.base.settings import Settings
from dsh_memory_mcp.panel.visit import LANGUAGE_COOKIE, Visit, action, page

GROUPS = {
    "General": {
        "language": "The language of this panel and of the dream's rules.",
        "root": "The folder of notes and dialog. Blank means the default.",
    },
    "Search": {
        "semantic": "Search by meaning as well as by keywords.",
        "embeddingModel": "A Hugging Face name, or a folder.",
        "warmupOnStart": "Load the embedding model when a server starts.",
        "recallTopK": "How many facts a recall returns.",
    },
    "Session brief": {
        "summaryMode": "Whether the brief quotes all rules, or the global ones only.",
        "briefBudget": "The brief's length, in characters.",
        "briefEnabled": "Add the gist of each digest note.",
    },
    "Capture": {
        "capture": "Let hooks record dialog.",
        "captureExclude": "Folders in which nothing is recorded, one to a line.",
    },
    "Dream": {
        "dreamEnabled": "Consolidate memory on a schedule.",
        "dreamCron": "When, as five cron fields.",
        "dreamTimeZone": "The zone of days and schedules. Blank means this machine's.",
    },
    "Model provider": {
        "provider": "Without one, nothing that you stored leaves this machine.",
        "baseUrl": "The provider's address. Blank means its default.",
        "apiKey": "Never shown. Leave it blank to keep the stored key.",
        "modelJobs": "The jobs that may send memory to the provider unattended.",
        "model": "The model that recalls and extracts.",
        "reviewModel": "The model that reviews and promotes.",
        "maxNodeKb": "The most memory in one call, in KiB.",
        "providerTimeout": "The longest wait for one call, in seconds.",
        "rerankPrompt": "Blank means the built-in prompt.",
    },
    "Extraction": {
        "autoExtract": "Draw facts from dialog, if modelJobs allows it.",
        "extractMode": "What starts an extraction.",
        "extractInterval": "The number of turns between extractions.",
        "signalWords": "The words that start one in signal mode, one to a line.",
        "extractRulesPrompt": "Blank means the built-in prompt.",
        "extractLessonsPrompt": "Blank means the built-in prompt.",
    },
}
_CHOICES = {
    "language": ("auto", "zh", "en"),
    "summaryMode": ("all", "global"),
    "extractMode": ("signal", "counter", "event-counter"),
    "provider": ("", "deepseek-official", "openai-compatible"),
    "modelJobs": ("recall", "extract", "dream"),
}


@dataclass(frozen=True)
class Field:
    key: str
    about: str
    control: str
    value: str
    choices: tuple[str, ...]
    overridden_by: str | None


@page("/settings")
def form(visit: Visit) -> Response:
    grouped = {key for keys in GROUPS.values() for key in keys}
    groups = GROUPS | {"Other": {key: "" for key in settings.KEYS if key not in grouped}}
    fields = {name: [_field(visit.memory.settings, *each) for each in keys.items()] for name, keys in groups.items()}
    return visit.render("settings.html", groups=fields)


@action("save", "/settings")
def save(visit: Visit) -> Response:
    """Only what the person changed is stored, so a stale page cannot undo a change to another setting."""
    changes: dict[str, object] = {}
    with files.write_lock():
        now = settings.load(visit.memory.settings.environ)
        for key, text in visit.edits.items():
            if _field(now, key).value not in (visit.sent(f"was.{key}"), text):
                raise Conflict(
                    f"{key} has become {now.shown(key)!r} since this page was loaded; nothing was saved. "
                    "Save again to replace it."
                )
            changes[key] = _typed_like(now.shown(key), text)
        if visit.sent("apiKey").strip() or visit.sent("remove-key"):
            changes["apiKey"] = visit.sent("apiKey")
        settings.store(changes, now.environ)
    response = visit.done(visit.say("Saved.") if changes else visit.say("Nothing was changed."))
    if "language" in changes:
        response.delete_cookie(LANGUAGE_COOKIE)
    return response


def _field(chosen: Settings, key: str, about: str = "") -> Field:
    value = chosen.shown(key)
    controls = {
        "secret": key == "apiKey",
        "switch": isinstance(value, bool),
        "number": isinstance(value, int),
        "ticks": key in _CHOICES and isinstance(value, tuple),
        "choice": key in _CHOICES,
        "lines": isinstance(value, tuple) or key.endswith("Prompt"),
    }
    control = next((name for name, fits in controls.items() if fits), "text")
    if control == "ticks":
        value = tuple(choice for choice in _CHOICES[key] if choice in value)  # in the order that the form sends
    return Field(key, about, control, _spelled(value), _CHOICES.get(key, ()), chosen.overriding(key))


def _spelled(value: object) -> str:
    """As the form sends it back."""
    if isinstance(value, bool):
        return "on" if value else ""
    return ("\n".join(value) if isinstance(value, tuple) else str(value)).replace("\r\n", "\n")


def _typed_like(value: object, text: str) -> object:
    return bool(text) if isinstance(value, bool) else text.splitlines() if isinstance(value, tuple) else text
