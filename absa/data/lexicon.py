"""Words that praise or complain in English, and words that say nothing. They are model-labelled.

A few hundred labelled rows hold few words of opinion. A linear model that also reads each one's
*mark* learns from "slow" what to make of "rude". Saved blends depend on the lists, so give changed
ones new marks.
"""

import re
from collections.abc import Iterator, Sequence

PRAISE, COMPLAINT = MARKS = "<praise>", "<complaint>"  # longer than any n-gram
SIGNS = {PRAISE: 1, COMPLAINT: -1}

_PRAISE = """
accessible accommodating accurate addictive admire adorable adore affordable amaze appealing
appreciate approachable attentive attractive authentic awesome bargain beautiful beneficial best
bliss bonus breathtaking brilliant calm captivating caring charismatic charming cheerful classy
clean clear comfortable comfy compelling competent comprehensive concise congratulations considerate
convenient cool cosy courteous cozy creamy creative crisp crispy crunchy cute decent delectable
delicious delight delightful delish dependable divine durable easier easily easy effective efficient
effortless elegant engaging enjoy enjoyable enlightening entertaining enthusiastic excellent
exceptional exciting exemplary exquisite fab fabulous fair fantastic fascinating fast faster fav
fave favorite favourite flavorful flavourful flawless flexible fond fresh friendly fun gem generous
gentle glad good gorgeous gracious grateful great greatest handy happily happy healthy hearty
heavenly helpful honest hooked hospitable ideal immaculate impeccable impress impressive incredible
inexpensive informative insightful inspire inspiring interesting intuitive invaluable inviting joy
juicy knowledgeable kudos liked lightweight love lovely lucid luxurious magnificent marvellous
marvelous masterpiece memorable moist motivating neat nice nutritious organised organized
outstanding passionate peaceful perfect perfection personable phenomenal pleasant pleased pleasing
pleasure plentiful polite powerful practical professional prompt punctual quick quiet reasonable
recommend refreshing relaxing reliable remarkable responsive rewarding robust romantic roomy
satisfied satisfying scrumptious seamless sleek smooth snappy solid spacious spectacular speedy
splendid spotless stellar stimulating straightforward stunning sturdy stylish sublime succulent
superb superior supportive tasty tender terrific thank thankful thorough thoughtful thrilled tidy
trustworthy unbeatable understandable useful valuable versatile vibrant welcoming winner wonderful
worth worthwhile wow yum yummy
"""
_COMPLAINT = """
abrupt absurd abysmal aggressive aloof ambiguous angry annoy annoyance appalling arrogant artificial
atrocious avoid awful awkward bad beware bitter bland blurry boring bored broke broken buggy bulky
bummer burned burnt careless chaotic clueless clumsy clunky complain complaint complicated
condescending confuse confusion cracked cramped crap crappy crash crowded crushed cumbersome damage
dangerous dated dead deceptive defect defective dented depressing died difficult dingy dirty
disappoint disappointment disaster discontinued disgrace disgust dishonest dislike dismissive
disorganised disorganized disrespectful dissatisfied distracting downhill downside drab drawback
dreadful dreary dry dull error expensive expired fail failure fake faulty filthy flaw flavorless
flavourless flimsy forgettable forgot fraud freezes frustrate frustration garbage glitch glitchy
greasy grimy gritty gross grumpy harsh hassle hate headache horrendous horrible horribly horrid
hostile ignore impatient impolite impossible inaccurate inadequate inattentive incompetent
incomplete incomprehensible inconsistent inconvenient incorrect indifferent inedible ineffective
inefficient inferior insipid insufficient insult irrelevant irritate junk lack lackluster lacklustre
laggy lame lazy leak limp loud lousy lukewarm malfunction meager meagre mediocre meh mess messy
miserable misleading missing mistake moldy monotonous mouldy mushy musty nasty neglect nightmare
noisy nonsense obnoxious obsolete offensive oily outdated outrageous overcharged overcooked
overcrowded overheat overpriced overrated painful pathetic pity pointless poor pretentious pricey
pricy problem pushy rancid refund refuse regret repetitive ridiculous ripoff rotten rubbery rubbish
rude rudeness ruin rushed rusty sad salty scam scratched shabby shallow shame shoddy skimpy sloppy
slow slower slowest sluggish smelly snobby snooty snotty soggy spoiled stained stale stink stressful
struggle stuck stuffy stupid subpar substandard suck superficial surly tacky tasteless tedious
terrible terribly tiresome tough trash trouble ugly unacceptable unappealing unappetizing unclean
unclear uncomfortable undercooked underwhelm undrinkable unfair unfortunate unfriendly unhappy
unhealthy unhelpful unimpressed uninspired uninteresting unnecessary unpleasant unprofessional
unreliable unresponsive unsafe unsatisfying unstable unusable unwelcoming upset useless vague vile
waste watery weak weird worse worst worthless wrong yuck yucky
"""
_PLAIN = {"fairly", "goods", "cleaned", "cleaning", "fasting", "cooling", "drying"}
_NEGATIONS = {"not", "n't", "no", "never", "nothing", "nor", "neither", "without", "hardly"}
_NEGATIONS |= {"barely", "cannot", "cant", "dont", "didnt", "doesnt", "isnt", "wasnt", "wont"}
_REACH = 3  # the words after a negation that it turns
_ENDS = {"but", "and", "only", "just", *",.;:!?()-"}  # of its reach
# Articles, conjunctions and the like, in the commonest languages. Negations tell, and are not here.
_JOINING_WORDS = """
a an the and or but so as if than that this these those there of to in on at by for from with is are
was were be been am has have had do does did it its i we you he she they me my our your his her
their them s m d ve re ll 's 'm 'd 've 're 'll und oder aber der die das ein eine ist et ou mais le
la les un une de du est y o pero el los las es e ma il di che que en het een maar och og и а но
και و 和 与 的 了 是 と の は が を
"""
_JOINING = frozenset(_JOINING_WORDS.split())
# What people answer when they have nothing to say, perhaps after the question.
_QUESTIONS = "cons?|pros?|(?:dis)?like[sd]|negatives|positives|complaints|problems|issues|comments?"
_NOTHINGS = (
    r"no|none|nope|nothing|nil|null|nan|nah|n\W?a|not (?:applicable|really|sure)|see above|idk|"
    "(?:i have )?no (?:further |other |more |additional )?(?:comments?|answer|feedback|opinion|"
    "idea|remarks?|suggestions?|response|review)|(?:i )?(?:do not know|don.?t know|have nothing|"
    r"can(?:.?t|not) think of any(?:thing)?)|nein|nichts|keine?(?: angaben?| kommentar)?|k\. ?a|"
    r"non|rien(?: à \w+)?|ras|aucune?|nada|ningun[oa]|sin comentarios|niente|nessuno|geen|нет|无"
)
_PADDING = (
    "really|else|much|more|given|provided|whatsoever|at all|so far|in particular|comes to mind|"
    "to (?:add|say|report|mention|note|improve|change)|at this time|at the moment|"
    "(?:that )?i can think of|thanks|thank you"
)
_NO_ANSWER = re.compile(
    rf"\W*(?:(?:{_QUESTIONS})\W*[:?-]\W*)?(?:(?:{_NOTHINGS})\b(?:\W+(?:{_PADDING}))*\W*){{1,2}}",
    re.IGNORECASE,
)
_FILLER = re.compile(r"[\s.,?_/\\*–—-]+")


def says_nothing(text: str) -> bool:
    """Whether a whole text is an answer such as "n/a", "No comment." or "Cons: none"."""
    return len(text) < 50 and bool(_NO_ANSWER.fullmatch(text) or _FILLER.fullmatch(text))


def is_telling(word: str) -> bool:
    """Whether a word in lower case is more than punctuation, or one that only joins others."""
    return any(map(str.isalnum, word)) and word.replace("’", "'") not in _JOINING


def _forms(words: str) -> Iterator[str]:
    for word in words.split():
        stem = word.removesuffix("e")
        forms = word, f"{word}s", f"{word}ly", f"{stem}es", f"{stem}ed", f"{stem}ing"
        yield from (form for form in forms if form not in _PLAIN)


_MARKED = dict.fromkeys(_forms(_PRAISE), PRAISE) | dict.fromkeys(_forms(_COMPLAINT), COMPLAINT)
_NOTABLE = {*_MARKED, *_NEGATIONS, *_ENDS}


def marks(words: Sequence[str]) -> Iterator[tuple[int, str]]:
    """The place and the mark of each opinion among words in lower case. "Not good" complains."""
    turned, last = -1, ""  # the last place that a negation reaches, and the word before
    for place, word in enumerate(words):
        if word in _NOTABLE or last == "too":
            is_excess = last == "too" and word.isalpha() and word not in _ENDS
            if mark := _MARKED.get(word, COMPLAINT if is_excess else None):
                yield place, MARKS[mark == PRAISE] if place <= turned else mark
            elif word in _NEGATIONS:
                turned = place + _REACH
            elif word in _ENDS:
                turned = -1
        last = word
