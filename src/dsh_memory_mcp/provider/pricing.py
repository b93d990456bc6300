"""`pricing.json`: what each model's tokens cost, by period and hour. Costs are worked out, never stored."""

from datetime import timedelta, timezone
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError

from dsh_memory_mcp.base import clock, files
from dsh_memory_mcp.base.errors import Invalid
from dsh_memory_mcp.facts import folders

_BEIJING = timezone(timedelta(hours=8))
_PEAK_HOURS = [(9, 12), (14, 18)]
_ALIAS_REPRICED = 1798646400000  # 2026-12-31: the day of the change is not known, only that it had happened by then

_Yuan = Annotated[float, Field(ge=0, strict=True, allow_inf_nan=False)]
_Hour = Annotated[float, Field(ge=0, le=24)]


class Prices(BaseModel):
    inputPerMTok: _Yuan
    cacheHitPerMTok: _Yuan
    outputPerMTok: _Yuan


class PricePeriod(BaseModel):
    model: str = Field(min_length=1)
    effectiveFrom: int = Field(ge=0, lt=10**14)
    source: str = Field(min_length=1)
    prices: Prices
    peakPrices: Prices | None = None
    peakWindowsBeijing: list[tuple[_Hour, _Hour]] | None = None

    @property
    def peak_hours(self) -> list[tuple[float, float]]:
        return [*_PEAK_HOURS] if self.peakWindowsBeijing is None else self.peakWindowsBeijing

    def prices_at(self, at: int) -> Prices:
        moment = clock.local(at, _BEIJING)
        peak = moment.isoweekday() <= 5 and any(
            start <= moment.hour + moment.minute / 60 < end for start, end in self.peak_hours
        )
        return self.peakPrices if peak and self.peakPrices else self.prices


class PriceTable(BaseModel):
    formatVersion: Literal[1]
    currency: Literal["CNY"]
    updatedAt: int
    periods: list[PricePeriod]

    def cost(self, model: str, at: int, fresh: int, output: int, cached: int = 0) -> float | None:
        """In yuan. None for a model without a price, which is not the same as free."""
        periods = sorted((each for each in self.periods if each.model == model), key=lambda each: each.effectiveFrom)
        if not periods:
            return None
        prices = next((each for each in reversed(periods) if each.effectiveFrom <= at), periods[0]).prices_at(at)
        return (fresh * prices.inputPerMTok + cached * prices.cacheHitPerMTok + output * prices.outputPerMTok) / 1e6


def path() -> Path:
    return folders.user().path / "pricing.json"


def load() -> PriceTable:
    """The user's table, with the built-in prices of the models that it does not name."""
    data, built_in = files.read(path()), _built_in()
    try:
        table = built_in if data is None else PriceTable.model_validate(files.parse_object(data))
        named = {period.model for period in table.periods}
        table.periods += [period for period in built_in.periods if period.model not in named]
        return table
    except ValidationError as error:
        flaw = f"wrong at {'.'.join(map(str, error.errors()[0]['loc']))}: {error.errors()[0]['msg']}"
    except Invalid as error:
        flaw = str(error)
    raise Invalid(f"No costs can be worked out, because {path()} is {flaw}. Mend it, or delete it to start over.")


def seed() -> PriceTable:
    """Like `load`, but first write the built-in table where there is none, so that the user can edit it."""
    files.edit(path(), lambda old: files.json_file(_built_in().model_dump(exclude_none=True)) if old is None else old)
    return load()


def _built_in() -> PriceTable:
    def prices(fresh: float, cached: float, output: float) -> Prices:
        return Prices(inputPerMTok=fresh, cacheHitPerMTok=cached, outputPerMTok=output)

    plugin, docs = "as listed by dsh-memory 0.5.6", "as listed in DeepSeek's API docs"
    flash = prices(1, 0.02, 4), prices(2, 0.04, 8)
    rows = [
        ("deepseek-flash", 0, docs, *flash),
        ("deepseek-v4-flash", 0, plugin, prices(1, 0.02, 2), None),
        ("deepseek-v4-flash", 1786896000000, plugin, prices(1.5, 0.05, 4.5), prices(3, 0.1, 9)),
        ("deepseek-v4-flash", _ALIAS_REPRICED, docs, *flash),
        ("deepseek-v4-pro", 1780156800000, plugin, prices(3, 0.025, 6), None),
        ("deepseek-v4-pro", 1786896000000, plugin, prices(4.5, 0.15, 13.5), prices(9, 0.3, 27)),
    ]
    periods = [
        PricePeriod(model=model, effectiveFrom=start, source=source, prices=base, peakPrices=peak)
        for model, start, source, base, peak in rows
    ]
    return PriceTable(formatVersion=1, currency="CNY", updatedAt=clock.now(), periods=periods)
