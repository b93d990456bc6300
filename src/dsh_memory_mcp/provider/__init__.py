"""The optional model provider. Of this package, only this module and `nodes` are light to import."""

from dsh_memory_mcp.base.errors import Failure, Invalid
from dsh_memory_mcp.base.settings import Settings

_DEEPSEEK = "https://api.deepseek.com"


class ProviderFailure(Failure):
    """A model call gave nothing usable. `reason` is fixed text, fit for the log; `detail` may quote the provider."""

    def __init__(self, reason: str, advice: str = "", detail: str = "") -> None:
        super().__init__(f"The model call failed: {reason}{detail and f' ({detail})'}. {advice}".strip())
        self.reason, self.advice, self.detail = reason, advice, detail

    def leaving(self, state: str) -> "ProviderFailure":
        """The same failure, saying what state the job is in."""
        return ProviderFailure(self.reason, f"{state} {self.advice}", self.detail)


def endpoint(settings: Settings) -> str:
    """Where requests go. Fails, saying what to set, unless the settings name a provider in full."""
    if not settings.provider:
        raise Invalid(
            "This needs a model, and no provider is set; nothing was sent. Run `lmemory config set provider "
            "deepseek-official` (or openai-compatible, with baseUrl and model). Without one, an agent can still dream, "
            "extract and review, through the server's prompts."
        )
    # Falling back to a default address would send memory, and the key, somewhere that the user did not name.
    if any("baseUrl" in problem.reason for problem in settings.problems):
        raise Invalid("baseUrl is not valid; nothing was sent. Run `lmemory config set baseUrl URL`.")
    if settings.provider == "openai-compatible" and not settings.base_url:
        raise Invalid(
            "openai-compatible needs an address; nothing was sent. "
            "Set one, as in `lmemory config set baseUrl http://127.0.0.1:8080/v1`."
        )
    if settings.provider == "deepseek-official" and not settings.key_in_effect:
        raise Invalid("DeepSeek needs a key; nothing was sent. Run `lmemory config set apiKey`.")
    return (settings.base_url or _DEEPSEEK).rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
