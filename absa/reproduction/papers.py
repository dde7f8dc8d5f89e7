"""Each paper's corpora, systems and published figures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Corpus:
    """Files within the data folder, and the settings that go with them."""

    title: str
    train: str
    test: str
    dev: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    pss: Mapping[str, Any] = field(default_factory=dict)  # for systems with PSS only
    systems: Sequence[str] = ()  # those that run on it, if not all


@dataclass(frozen=True)
class Paper:
    """A system is a model's name, with `+` and a PSS mode if it has one.

    `published` has each system's accuracy and macro-F1 on one corpus after another, and
    `detection` its precision, recall and F1 by corpus. All are percentages.
    """

    corpora: Mapping[str, Corpus]
    published: Mapping[str, Sequence[float]]
    pairs: Sequence[tuple[str, str]]  # baseline and method, compared over several seeds
    detection: Mapping[str, Mapping[str, Sequence[float]]] = field(default_factory=dict)
    attention: Sequence[str] = ()  # the systems whose attention is compared
    thresholds: Sequence[float] = ()  # the entropy sweep
    blended: Sequence[tuple[str, str]] = ()  # corpus and system, also run as `absa train` runs it

    def systems(self, corpus: str) -> Sequence[str]:
        return self.corpora[corpus].systems or list(self.published)

    def figures(self, corpus: str, system: str) -> Sequence[float]:
        """Accuracy and macro-F1, or nothing for a corpus that the paper does not have."""
        start = 2 * list(self.corpora).index(corpus)
        return self.published[system][start : start + 2]


_REST14 = "semeval14/Restaurants_Train_v2.xml", "semeval14/Restaurants_Test_Gold.xml"
_LAPTOP = "semeval14/Laptop_Train_v2.xml", "semeval14/Laptops_Test_Gold.xml"
_REST15 = "semeval15/ABSA-15_Restaurants_Train_Final.xml", "semeval15/ABSA15_Restaurants_Test.xml"
_THREE_WAY = {"drop": "sentences"}  # the one filtering that fits the paper's scores
_BINARY = _THREE_WAY | {"binary": True}

# Hu et al. 2019, Tables 2 to 4.
CAN = Paper(
    corpora={
        "rest14": Corpus("Rest14", *_REST14, settings=_THREE_WAY),
        "rest14-binary": Corpus("Rest14, binary", *_REST14, settings=_BINARY),
        "rest15": Corpus("Rest15", *_REST15, settings=_THREE_WAY),
        "rest15-binary": Corpus("Rest15, binary", *_REST15, settings=_BINARY),
        "mams": Corpus(
            "MAMS",
            "mams-acsa/train.xml",
            "mams-acsa/test.xml",
            dev="mams-acsa/val.xml",
            systems=("at-lstm", "m-at-lstm", "m-can-2ro"),
        ),
    },
    published={
        "lstm": (80.92, 68.30, 85.83, 80.88, 71.24, 49.40, 71.97, 69.97),
        "at-lstm": (81.24, 69.19, 87.25, 82.20, 73.37, 51.74, 76.79, 74.61),
        "atae-lstm": (82.18, 69.18, 88.08, 83.03, 74.56, 51.40, 79.79, 78.69),
        "gcae": (82.08, 70.20, 87.72, 83.84, 76.69, 53.00, 79.66, 77.96),
        "at-can-rs": (82.28, 70.94, 88.43, 84.07, 75.62, 53.56, 78.36, 76.69),
        "at-can-ro": (82.81, 71.32, 89.37, 85.66, 76.92, 55.67, 79.92, 78.77),
        "atae-can-rs": (81.97, 72.19, 88.90, 84.29, 77.28, 52.45, 81.49, 80.61),
        "atae-can-ro": (83.33, 73.23, 89.02, 84.76, 78.58, 54.72, 81.75, 80.91),
        "m-at-lstm": (82.60, 71.44, 88.55, 83.76, 76.33, 51.64, 79.53, 78.31),
        "m-can-rs": (83.65, 73.97, 89.26, 85.43, 75.74, 52.43, 79.66, 78.46),
        "m-can-ro": (83.12, 72.29, 89.61, 85.18, 77.04, 52.69, 79.40, 77.88),
        "m-can-2rs": (83.23, 72.81, 89.37, 85.42, 78.22, 55.80, 80.44, 80.01),
        "m-can-2ro": (84.28, 74.45, 89.96, 86.16, 77.51, 52.78, 82.14, 81.58),
    },
    pairs=(("at-lstm", "at-can-ro"), ("m-at-lstm", "m-can-2ro")),
    attention=("at-lstm", "at-can-rs", "at-can-ro", "m-at-lstm", "m-can-2rs", "m-can-2ro"),
    blended=(("rest14", "m-can-2ro"), ("rest15", "m-can-2ro")),
    detection={
        "m-at-lstm": {"rest14": (86.26, 85.53, 85.89), "rest15": (66.91, 47.48, 55.55)},
        "m-can-2rs": {"rest14": (86.98, 85.95, 86.45), "rest15": (62.44, 50.19, 55.65)},
        "m-can-2ro": {"rest14": (89.07, 86.27, 87.65), "rest15": (71.27, 48.65, 57.82)},
    },
)

# Tang et al. 2019, Table 4 and Figures 3 and 4.
PSS = Paper(
    corpora={
        "laptop": Corpus("LAPTOP", *_LAPTOP),
        "rest": Corpus("REST", *_REST14, settings={"batch_size": 25}, pss={"gamma": 0.5}),
        "twitter": Corpus("TWITTER", "twitter/train.raw", "twitter/test.raw"),
    },
    published={
        "mn": (68.97, 63.28, 77.32, 65.88, 67.71, 66.17),
        "mn+kt": (68.95, 63.31, 77.33, 65.86, 67.78, 66.18),
        "mn+as-misleading": (69.69, 64.37, 78.13, 68.40, 68.90, 67.20),
        "mn+as-active": (69.95, 64.61, 78.23, 68.59, 69.17, 67.47),
        "mn+as": (70.53, 65.24, 78.75, 69.15, 69.64, 67.88),
        "tnet-lf": (),
        "tnet": (76.12, 71.82, 80.35, 71.70, 77.60, 76.82),
        "tnet+kt": (76.44, 71.74, 80.59, 71.36, 77.54, 76.78),
        "tnet-att": (76.06, 71.21, 80.32, 71.15, 77.46, 76.53),
        "tnet-att+kt": (76.06, 71.44, 80.50, 71.01, 77.46, 76.58),
        "tnet-att+as-misleading": (76.89, 72.39, 80.96, 72.04, 78.08, 77.42),
        "tnet-att+as-active": (77.34, 73.30, 81.33, 72.67, 78.47, 77.63),
        "tnet-att+as": (77.62, 73.84, 81.53, 72.90, 78.61, 77.72),
    },
    pairs=(("mn", "mn+as"), ("tnet-att", "tnet-att+as")),
    thresholds=(1, 2, 3, 4, 5, 6, 7),
)

PAPERS = {"can": CAN, "pss": PSS}
