"""The findings as one HTML page, which has no script and fetches nothing."""

from absa.io.pages import fill
from absa.report.tally import MENTIONS, SIDES, Tally

MOST_CATEGORIES, MOST_GROUPS = 30, 36  # the sheet has the rest


def render(tally: Tally, title: str) -> str:
    categories = tally.all.ranked(MENTIONS)
    groups = {name: tally.groups[name] for name in tally.ordered_groups(MOST_GROUPS)}
    return fill(
        "absa.report",
        title=title,
        tally=tally,
        sides=SIDES,
        categories=categories[:MOST_CATEGORIES],
        more_categories=len(categories[MOST_CATEGORIES:]),
        groups=groups,
        others=[label for label, _ in tally.labels.most_common() if label not in tally.sides][:10],
        attended=any(sample.words() for sample in tally.samples.values()),
    )
