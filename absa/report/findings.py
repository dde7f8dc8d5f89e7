"""From a tally to the figures that a report shows."""

from dataclasses import dataclass

import numpy as np

from absa.evaluation.audit import Moments
from absa.report.shares import Share, corrected, wilson
from absa.report.tally import KINDS, Group, Tally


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


class Findings:
    """`doubt` says why the shares have no intervals, and otherwise `basis` what they rest on."""

    def __init__(self, tally: Tally) -> None:
        self.tally, self.doubt = tally, None if tally.audit else tally.unmeasured
        self.basis = "labelled reviews"
        self.all = self._figures(tally.all)

    def group(self, name: str) -> Figures:
        return self._figures(self.tally.groups[name])

    def _figures(self, group: Group) -> Figures:
        if not (audit := self.tally.audit):
            counted = {key: Share(count / group.reviews) for key, count in group.counts.items()}
            return Figures(group.reviews, counted)
        count, *means = audit.reviews or audit.sentences
        kinds = self.tally.kinds()[:, :2]
        held = Moments(count, *(np.c_[x[:, :-1] @ kinds, x[:, -1]] for x in means))
        value, size = corrected(held, group.expected / group.reviews, group.reviews)
        low, high = wilson(value, size).tolist()
        shares = {
            (self.tally.spelled(category), kind): Share(float(value[c, k]), (low[c][k], high[c][k]))
            for c, category in enumerate(audit.categories)
            for k, kind in enumerate(KINDS)
        }
        return Figures(group.reviews, shares)
