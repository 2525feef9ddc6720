"""Decide whether λ matters, and say so in an operator's words."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from irolib.tabular._choosing.choosing import describe_level

WORTHWHILE = 0.05  # a fall in error below this share is no real difference
TEMPTING = 0.10  # a larger one is worth a mention, even if it may be chance
STANDARD_ERRORS = 3  # more than the usual 2, since many levels get their chance
LEAST_DOMAINS = 8  # with fewer, an interval over domains means little

Finding = Literal["matters", "unclear", "no difference"]
HEADLINES = {
    "matters": "λ matters on this data.",
    "unclear": "It is not clear whether λ matters on this data.",
    "no difference": "λ makes no real difference on this data.",
}


@dataclass(frozen=True)
class Wording:
    """How to speak of one table's domains and risks."""

    n_domains: int
    noun: str
    by_size: bool
    squared: bool
    typical_risk: float

    def error(self, risk: Any) -> np.ndarray:
        """Turn a squared error into the target's own units; leave a log loss be."""
        return np.asarray(risk) ** (0.5 if self.squared else 1)

    def fall(self, before: Any, after: Any) -> np.ndarray:
        """Give the share by which the error falls, as the risk goes between these."""
        old, new = self.error(before), self.error(after)
        return (old - new) / np.where(old > 0, old, 1)

    def number(self, risk: float) -> str:
        """Write a risk as an error, in decimals that give a typical one 3 digits."""
        size = math.floor(math.log10(self.error(self.typical_risk) or 1))
        if not -5 < size < 9:
            return f"{self.error(risk):.2e}"
        return f"{self.error(risk):,.{max(0, 2 - size)}f}"

    def change(self, before: float, after: float) -> str:
        """Write "rises from 1.00 to 1.20 (+20%)"."""
        old, new = self.number(before), self.number(after)
        if old == new:
            return f"stays at {old}"
        words = f"{'rises' if after > before else 'falls'} from {old} to {new}"
        if before == 0:
            return words
        share = -self.fall(before, after)
        percent = f"{share:+.{0 if abs(share) > 0.095 else 1}%}".replace("-", "−")
        return f"{words} ({percent})"

    def level(self, lam: float) -> str:
        """Write a level to as many decimals as tell neighbouring ones apart."""
        return f"{round(lam, max(2, len(str(self.n_domains)))):g}"

    def tail(self, lam: float) -> str:
        """Name the domains that count at a level."""
        if not self.by_size or lam == 1:
            words = describe_level(lam, self.n_domains, self.noun)
            return words.removeprefix("the mean of ")
        if lam == 0:
            return "all rows"
        return f"the worst {self.noun} that hold {100 * (1 - lam):.3g}% of the rows"


def decide(price: pd.DataFrame, say: Wording) -> tuple[Finding, float]:
    """Give the finding, and the level that shows it best."""
    fall = pd.Series(
        say.fall(price["cvar"] + price["gain"], price["cvar"]), price.index
    )
    real = price["relief"] > STANDARD_ERRORS * price["relief_se"]
    if (sure := real & (fall >= WORTHWHILE)).any():
        return "matters", 1.0 if sure[1.0] else fall[sure].idxmax()
    if fall.max() >= TEMPTING:
        return "unclear", fall.idxmax()
    return "no difference", 1.0


def known_domains_verdict(price: pd.DataFrame, say: Wording) -> str:
    """Say what caution buys and costs in the domains of the table."""
    finding, lam = decide(price, say)
    cvar, gain, mean = price.loc[lam, ["cvar", "gain", "mean"]]
    lead = {
        "matters": "Caution helps where the model does worst, and you decide whether "
        "that is worth its price.",
        "unclear": "Caution seems to help where the model does worst, but that could "
        "be chance. More rows would settle it.",
        "no difference": "No setting clearly helps where the model does worst, so "
        "keep λ = 0.",
    }
    return (
        f"{lead[finding]} From λ = 0 to λ = {say.level(lam)}, the error in "
        f"{say.tail(lam)} {say.change(cvar + gain, cvar)}, and the average error "
        f"{say.change(price['mean'].iloc[0], mean)}."
    )


def new_domains_verdict(held_out: pd.DataFrame, say: Wording) -> str:
    """Say how the model did in domains that were left out of its training."""
    if held_out.empty:
        return f"With only two {say.noun}, nothing can be said of new ones."
    # The worst quarter: the worst domain alone is too noisy for an interval.
    row = held_out.iloc[np.abs(held_out.index - 0.75).argmin()]
    if say.n_domains < LEAST_DOMAINS:
        lead = (
            f"There are too few {say.noun} to tell whether caution helps in new ones."
        )
    elif abs(say.fall(row["pooled"], row["iro"])) < WORTHWHILE:
        lead = f"Caution made little difference in new {say.noun}."
    elif row["gain_low"] > 0:
        lead = f"Caution helped in new {say.noun}."
    elif row["gain_high"] < 0:
        lead = f"Caution did harm in new {say.noun}, so use λ = 0 there."
    else:
        way = "help" if row["gain"] > 0 else "do harm"
        lead = f"Caution seemed to {way} in new {say.noun}, but that could be chance."
    return (
        f"{lead} When {say.noun} were left out of training, the error in "
        f"{say.tail(row.name)} was {say.number(row['iro'])} at λ = "
        f"{say.level(row.name)}, against {say.number(row['pooled'])} for an ordinary "
        "model with no λ."
    )


def no_skill_warning(held_out: pd.DataFrame, say: Wording) -> str:
    """Warn if the model is of no use in new domains, whatever λ is."""
    if held_out.empty or held_out["iro"].iloc[0] < held_out["constant"].iloc[0]:
        return ""
    ours, guess = map(say.number, held_out.iloc[0][["iro", "constant"]])
    return (
        f"Do not rely on this model in new {say.noun}. Its average error there "
        f"({ours} at λ = 0) was no better than that of giving every row the same "
        f"prediction ({guess})."
    )
