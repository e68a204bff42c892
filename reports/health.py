"""Whether the catalog is getting better or worse: a sentence, and a bar for each night."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta

from aavalid.history.health import Health, health
from aavalid.reports import formats
from aavalid.reports.checks import Check

_COMPARED_SPAN = timedelta(days=28)
_MOST_BARS = 60
_NOTABLE_SHARE = 0.05  # Of the catalog. In a large one, a few metrics cross a limit by chance every night.
_BAR_ORDER = {"invalid": "broken", "error": "unchecked", "borderline": "borderline", "valid": "valid"}


@dataclass(frozen=True)
class Trend:
    nights: Sequence[Health]
    """Oldest first."""

    @property
    def text(self) -> str:
        """An upgrade can change standings with no change in the data, so nights before it are not compared."""
        *earlier, now = self.nights
        upgrade = max((night.as_of for night in self.nights if night.rejudged), default=None)
        if now.rejudged:
            return "An upgrade of aavalid changed some standings tonight, so it is not compared with earlier nights."
        # A night on which most metrics went unchecked says little of them.
        earlier = [one for one in earlier if one.unchecked <= _total(one) / 2 and one.as_of >= (upgrade or one.as_of)]
        if not earlier:
            return "There is no earlier night to compare with yet."
        # One earlier night would be a noisy measure, since outliers come and go.
        recent = [one for one in earlier if now.as_of - one.as_of <= _COMPARED_SPAN] or earlier[-1:]
        usual = sorted(recent, key=_broken_share)[len(recent) // 2]
        change = _broken_share(now) - _broken_share(usual)
        is_notable = abs(change) >= _NOTABLE_SHARE and now.broken != usual.broken
        direction = ("Getting worse" if change > 0 else "Getting better") if is_notable else "Steady"
        then = f"{usual.broken:,}" if _total(usual) == _total(now) else f"{usual.broken:,} of {_total(usual):,}"
        when = (
            f"on a typical night since {formats.day(recent[0].as_of)}"
            if recent[1:]
            else f"on {formats.day(usual.as_of)}"
        )
        text = f"{direction}: {now.broken:,} broken, against {then} {when}."
        if is_notable or abs(_broken_share(now) - _broken_share(recent[0])) < _NOTABLE_SHARE:
            return text
        # A step that is over half the span old is typical by now, and "Steady" would hide it.
        oldest = f"{recent[0].broken:,} on {formats.day(recent[0].as_of)}"
        return f"{now.broken:,} broken, as on most recent nights, against {oldest}."

    @property
    def shown(self) -> Sequence[Health]:
        return self.nights[-_MOST_BARS:]

    @property
    def height(self) -> int:
        return max(map(_total, self.shown))

    @property
    def paths(self) -> dict[str, str]:
        """SVG path data by CSS class. A night is one unit wide and a metric one unit high, broken ones lowest."""
        paths = dict.fromkeys(_BAR_ORDER, "")
        for place, night in enumerate(self.shown):
            bottom = self.height
            for style, name in _BAR_ORDER.items():
                if count := getattr(night, name):
                    paths[style] += f"M{place}.1 {bottom}v-{count}h.8v{count}"
                    bottom -= count
        return paths


def trend_of(checks: Iterable[Check]) -> Trend | None:
    nights = health(check.series for check in checks if check.series)
    return Trend(nights) if nights else None


def _broken_share(night: Health) -> float:
    return night.broken / _total(night)


def _total(night: Health) -> int:
    return night.valid + night.borderline + night.broken + night.unchecked
