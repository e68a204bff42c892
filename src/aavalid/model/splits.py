"""How traffic is divided between arms, as people write it."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase

_NUMBER = r"\s*(\d+(?:\.\d+)?|\.\d+)\s*%?\s*"
_DECIMALS = 8
MAX_ARMS = len(ascii_uppercase)  # Labels give each arm a letter.


@dataclass(frozen=True)
class Split:
    shares: tuple[float, ...]
    """Each arm's percentage of all traffic, control first."""

    @property
    def label(self) -> str:
        """Such as '90/10'."""
        return _label(self.shares)

    @property
    def comparisons(self) -> list["Comparison"]:
        return [Comparison(self, arm) for arm in range(1, len(self.shares))]

    @classmethod
    def of(cls, shares: Sequence[float]) -> "Split":
        """Rounded as the label is, so that equal labels mean equal splits."""
        return cls(tuple(round(share, _DECIMALS) for share in shares))


@dataclass(frozen=True)
class Comparison:
    """One treatment arm against control."""

    split: Split
    arm: int = 1

    @property
    def control(self) -> float:
        return self.split.shares[0]

    @property
    def treatment(self) -> float:
        return self.split.shares[self.arm]

    @property
    def all_arms(self) -> float:
        return sum(self.split.shares)

    @property
    def label(self) -> str:
        """With several treatments, it ends in the arm's letter: '34/33/33 (C)'."""
        return f"{self.split.label} ({ascii_uppercase[self.arm]})" if len(self.split.shares) > 2 else self.split.label


def parse_split(written: object) -> Split:
    if isinstance(written, Split):
        return written
    text = str(written)
    parts = [re.fullmatch(_NUMBER, part) for part in re.split("[/:]", text)]
    shares = [float(part[1]) for part in parts if part]
    if len(shares) < len(parts) or min(shares) == 0 or len(shares) > MAX_ARMS:
        raise ValueError(f"{text!r} is not a split; write control/treatment in percent, such as 50/50 or 90/10")
    if len(shares) == 1:
        if shares[0] >= 1 or "%" in text:
            raise ValueError(f"{text!r} names one arm; write control/treatment in percent, such as 50/50")
        shares.insert(0, 1 - shares[0])
    if "%" not in text and math.isclose(sum(shares), 1):
        shares = [100 * share for share in shares]
    total = sum(shares)
    if total > 100 + 1e-6:
        raise ValueError(f"the arms of {text!r} add up to {total:g}%, which is over 100%")
    if ":" in text and total < 99:
        as_ratio = _label([100 * share / total for share in shares])
        raise ValueError(f"{text!r} could be a ratio or a part of traffic; write {as_ratio} or {_label(shares)}")
    return Split.of(shares)


def _label(shares: Sequence[float]) -> str:
    unit = "%" if math.isclose(sum(shares), 1) else ""  # Without it, these would be read back as fractions.
    return "/".join(f"{share:.{_DECIMALS}f}".rstrip("0").rstrip(".") + unit for share in shares)
