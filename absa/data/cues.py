"""English words that point to the usual categories. They are model-labelled.

A few hundred labelled rows hold "price" a few times and "expensive" perhaps never. A category's
*cues* are the words of its name and of the families that have that name, each cut to a stem.
"""

from collections.abc import Iterable, Sequence

from absa.data.lexicon import is_telling
from absa.data.schema import name_words

STEM = 5  # letters
REST = {"other", "others", "misc", "miscellaneous"}  # names for whatever has no other category

# What reviews are often about: a category's names, things under it, and words said only of it.
_FAMILIES = """
price cost value pricing: fees bill money discount: expensive cheap overpriced afford
service staff support: waiter waitress manager employees receptionist attitude: rude friendly polite
food meal cuisine: dish pizza pasta soup meat fish salad dessert breakfast menu: delicious bland
drinks beverages: wine beer cocktails coffee bar:
ambience atmosphere: decor interior music patio noise crowd lighting: cosy cozy noisy loud cramped
location: neighbourhood area view parking: central located
cleanliness hygiene: dirt toilets housekeeping: clean dirty filthy spotless stained
room accommodation: bed bathroom shower:
facilities amenities: pool gym spa wifi lift elevator:
comfort: seat legroom: uncomfortable
waiting speed punctuality: wait queue delay: late slow waited
booking reservation: appointment cancellation:
delivery shipping: shipment courier driver arrival: arrived shipped
packaging: box package wrapping container: dented leaked crushed
availability stock: stores supply: locally discontinued
quality: taste flavour texture freshness ingredients workmanship: fresh stale bland flimsy
taste flavour: smell sweetness: delicious tasty bland sweet salty bitter
returns: refund replacement exchange:
durability reliability: defect warranty: broke sturdy lasted
variety selection options: choice size:
size fit: weight length: small large tight
design appearance: colour style shape:
battery: charger charging:
screen display: brightness resolution:
camera: photos:
sound audio: speakers volume microphone:
software app: updates bugs features ads account: crashes
usability interface: setup installation instructions keyboard: intuitive
performance: processor memory connection: slow fast laggy
teacher instructor faculty: professor lecturer tutor mentor: teaching taught
assignments exercises assessment: homework quiz exam project:
grades grading: marks feedback:
presentation lectures: videos slides explanations:
material resources: readings notes examples:
content curriculum: topics theory:
workload: pace hours effort duration: demanding rushed
doctor care: nurse treatment:
story plot: characters ending acting writing:
salary pay: benefits bonus:
management: boss colleagues:
safety security: danger:
"""
FAMILIES = [[part.split() for part in line.split(":")] for line in _FAMILIES.strip().splitlines()]


def cues_of(categories: Sequence[str]) -> list[list[str]]:
    """Each category's stems. A word that names one is no cue to another by its family."""
    words = ({name.lower(), *name_words(name)} - REST for name in categories)
    names = [_stems(filter(is_telling, own)) for own in words]
    named = set[str]().union(*names)

    def kin(name: set[str]) -> set[str]:
        own = (family for family in FAMILIES if name & _stems(family[0]))
        return _stems(word for family in own for part in family for word in part)

    return [sorted(name | (kin(name) - named)) for name in names]


def _stems(words: Iterable[str]) -> set[str]:
    return {form[:STEM] for word in words for form in (word, f"{word}s")}
