"""From a tally to the figures that a report shows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import compress
from math import hypot
from typing import NamedTuple

import numpy as np

from absa.evaluation.audit import Audit, Moments
from absa.report import likeness, shares
from absa.report.shares import Estimate
from absa.report.tally import KINDS, MENTIONS, SIDES, Group, Tally

# A review repeats its opinions, and its complaints most, so n sentences count as n ** (1 - this).
# The values are from OATS, and nothing measures them on other reviews.
_REPEATING = np.array([0.1, 0.2, 0.1])  # by kind
_SURE = 2  # the standard errors from which a shift is named
_AS_LONG = 1.3  # labelled reviews are taken to be whole if their length is within this factor
_UNREAD = (
    "Reviews that seem to be in a language that the model cannot read are left out: {:,}. "
    "The shares are of the other {:,}."
)


class Share(NamedTuple):
    """A share of some reviews, and its 95% interval if the model's error is known."""

    value: float
    interval: tuple[float, float] | None = None

    @property
    def most(self) -> float:
        return self.interval[1] if self.interval else self.value

    def exceeds(self, other: "Share") -> bool:
        """Whether it is the larger by more than chance, by Newcombe's method."""
        if not (self.interval and other.interval):
            return False
        margins = self.value - self.interval[0], other.interval[1] - other.value
        return self.value - other.value > hypot(*margins)


@dataclass(frozen=True)
class Figures:
    """The shares of some reviews, by category and kind."""

    reviews: int
    shares: dict[tuple[str, str], Share]

    def share(self, category: str, kind: str) -> Share:
        return self.shares.get((category, kind), Share(0.0))

    def count(self, category: str, kind: str) -> int:
        return round(self.share(category, kind).value * self.reviews)

    def ranked(self, kind: str) -> list[str]:
        """The categories that have a share of this kind, the largest first."""
        found = [category for category, own in self.shares if own == kind]
        return sorted(found, key=lambda category: (-self.share(category, kind).value, category))

    def places(self, category: str, kind: str) -> tuple[int, int]:
        """The first and the last place in the ranking that chance leaves open to it."""
        own, every = self.share(category, kind), [self.share(c, kind) for c in self.ranked(kind)]
        return 1 + sum(x.exceeds(own) for x in every), len(every) - sum(map(own.exceeds, every))


class Findings:
    """`doubt` says why the shares have no intervals, and otherwise `basis` what they rest on.

    `cautions` say what the shares leave out, and why those with intervals may still be off.
    """

    def __init__(self, tally: Tally) -> None:
        self.doubt = likeness.doubt(tally, tally.audit) if tally.audit else tally.unmeasured
        self.tally, self.audit, self.basis = tally, None if self.doubt else tally.audit, ""
        self.cautions = [_UNREAD.format(tally.unread, tally.all.reviews)] * bool(tally.unread)
        tally.join_days()
        if not self.audit:
            self.all = _counted(tally.all, map(tally.spelled, tally.descriptions))
            return
        self._whole, self.basis = _estimate(tally, self.audit)
        self._shift = likeness.Shift.of(tally, self.audit)
        self.cautions += _cautions(self._shift.part * (self._shift.errors > _SURE))
        ends = shares.interval(self._whole, tally.all.written)
        self._counts = shares.rounded(tally.all.written * self._shifted(self._whole.value, ends))
        self.all = self._figures(tally.all, self._counts)

    def group(self, name: str) -> Figures:
        group, everyone = self.tally.groups[name], self.tally.all
        if not (self.audit and (group.written or group.known)):
            return _counted(group)
        if group.reviews == everyone.reviews:
            return self.all
        value = shares.scaled(self._whole.value, group.mean, everyone.mean)
        ends = shares.in_group(self._whole, value, max(group.written, 1))
        return self._figures(group, group.written * self._shifted(value, ends))

    def _shifted(self, values: np.ndarray, ends: np.ndarray) -> np.ndarray:
        return shares.shifted(self._whole._replace(value=values), ends, self._shift)

    def _figures(self, group: Group, estimated: np.ndarray) -> Figures:
        """`estimated` counts the group's written reviews, then gives the interval's ends."""
        assert self.audit is not None
        value, low, high = estimated
        counts = np.dstack([value, low, high.clip(max=self._counts[2]).clip(value)])
        found, categories = {}, map(self.tally.spelled, self.audit.categories)
        for category, own in zip(categories, counts, strict=True):
            for kind, count in compress(
                zip(KINDS, own, strict=True), np.ravel(self.tally.kinds.sum(0))
            ):
                value, low, high = ((count + group.known[category, kind]) / group.reviews).tolist()
                found[category, kind] = Share(value, (low, high))
        return Figures(group.reviews, found)


def _cautions(shifts: np.ndarray) -> Iterator[str]:
    for side, less, shift in zip(SIDES, ("less", "fewer"), shifts, strict=False):
        if shift:
            how, off = ("more", "low") if shift > 0 else (less, "high")
            yield (
                f"These reviews have {how} {side} than the labelled ones. The model sees only a "
                f"part of such a difference, so those shares may be too {off}, and their intervals "
                "reach further that way. For narrower ones, label more of these reviews."
            )


def _counted(group: Group, named: Iterable[str] = ()) -> Figures:
    """The `named` categories are shown even if nothing was found of them."""
    counted = {key: Share(count / group.reviews) for key, count in group.counts.items()}
    return Figures(group.reviews, {(name, MENTIONS): Share(0.0) for name in named} | counted)


def _estimate(tally: Tally, audit: Audit) -> tuple[Estimate, str]:
    """From whole labelled reviews if there are any, and otherwise from their sentences."""
    sides, mean = tally.kinds[:, :-1], tally.all.mean
    length, sentences = tally.sentences / tally.all.written, audit.sentences.count

    def by_kind(held: Moments) -> Moments:
        return Moments(held.count, *(np.c_[x[:, :-1] @ sides, x[:, -1]] for x in held[1:]))

    # The labels of one side add up in a sentence, which has one of them, but not in a review.
    held = audit.reviews if sides.sum(0).max() <= 1 else None
    if held and 1 / _AS_LONG <= length * held.count / sentences <= _AS_LONG:
        own = shares.corrected(by_kind(held), mean, held.count, tally.trust)
        return own, f"{held.count:,} labelled reviews"
    each = tally.expected / tally.sentences
    own = shares.corrected(by_kind(audit.sentences), each, sentences / length)
    value = shares.scaled(1 - (1 - mean) ** length**-_REPEATING, own.value, each)
    return own._replace(value=value), f"{sentences:,} labelled texts"
