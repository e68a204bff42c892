"""How traffic is divided between arms, as people write it."""

import math
import re
from dataclasses import dataclass
from string import ascii_uppercase

_NUMBER = r"\s*(\d+(?:\.\d+)?|\.\d+)\s*%?\s*"


@dataclass(frozen=True)
class Pairing:
    """One treatment arm against control, with each arm's percentage of all traffic."""

    split: str
    control: float
    treatment: float
    all_arms: float
    arm: str = "B"

    @property
    def label(self) -> str:
        """With several treatments, it ends in the arm's letter: '34/33/33 (C)'."""
        return f"{self.split} ({self.arm})" if self.split.count("/") > 1 else self.split


def parse_split(written: object) -> str:
    """The one spelling of a split: percentages of traffic, control first, such as '90/10'."""
    text = str(written)
    parts = [re.fullmatch(_NUMBER, part) for part in re.split("[/:]", text)]
    shares = [float(part[1]) for part in parts if part]
    if len(shares) < len(parts) or min(shares) == 0 or len(shares) > len(ascii_uppercase):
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
    return _label(shares)


def pairings(split: str) -> list[Pairing]:
    """Each treatment against control."""
    control, *treatments = shares = [float(share.rstrip("%")) for share in split.split("/")]
    return [
        Pairing(split, control, treatment, sum(shares), letter)
        for letter, treatment in zip(ascii_uppercase[1:], treatments, strict=False)
    ]


def _label(shares: list[float]) -> str:
    unit = "%" if math.isclose(sum(shares), 1) else ""  # Without it, these would be read back as fractions.
    return "/".join(f"{share:.8f}".rstrip("0").rstrip(".") + unit for share in shares)
