"""Invented, model-labelled text that shows any encoder what an opinion is, in any domain.

It is in English. The models for other languages put a translation near its original.
"""

# A category's prototype is the mean of these, with its name and with its description.
TEMPLATES = (
    "{}",
    "The {} was great.",
    "The {} was terrible.",
    "I liked the {}.",
    "The {} was disappointing.",
)

COMPLAINTS = (
    "I was very disappointed with it.",
    "This was a waste of time and money.",
    "It is not worth it.",
    "The quality is poor.",
    "They were rude and no help at all.",
    "It took far too long.",
    "It stopped working after a week.",
    "I would not recommend this to anyone.",
    "It is too expensive for what you get.",
    "Some parts were confusing and hard to follow.",
    "It could have been a lot better.",
    "I wish there were more choice.",
    "It was much smaller than I expected.",
    "Never again.",
    "It arrived damaged.",
    "The whole thing was bland and boring.",
    "My only complaint is the noise.",
    "I did not like it at all.",
    "It needs improvement.",
    "It was dirty and smelled awful.",
)
PRAISE = (
    "I was very happy with it.",
    "This was worth every penny.",
    "I love it.",
    "The quality is excellent.",
    "They were friendly and helpful.",
    "It was quick and easy.",
    "It has worked perfectly for a year.",
    "I would recommend this to anyone.",
    "It is cheap for what you get.",
    "Everything was clear and well organised.",
    "It could not have been better.",
    "There is plenty of choice.",
    "It is not too big and not too small.",
    "I will be back.",
    "It arrived on time with no problems.",
    "The whole thing was fun and interesting.",
    "I have no complaints.",
    "Thank you so much!",
    "Not bad at all.",
    "It was clean and comfortable.",
)
NO_OPINION = (
    "We went there on a Tuesday.",
    "I bought this for my daughter.",
    "I have been using another kind for years.",
    "A friend told me about it.",
    "It comes in a box of twelve.",
    "I had no experience of this before.",
    "We ordered two of them.",
    "I usually do this in the morning.",
    "My husband cannot have the ordinary ones.",
    "So I decided to give it a try.",
    "Here is my review.",
    "I live in a small town.",
    "You have to add the rest yourself.",
    "I do not know much about these things.",
    "There are three parts.",
    "I was looking for something else at first.",
    "Then we asked for the bill.",
    "I have had trouble with my back since last year.",
    "It depends on what you need.",
    "This was our first time.",
)

# What reviews are often about: a category's names, things under it, and words said only of it.
_FAMILIES = """
price cost value pricing: fees bill money discount refund: expensive cheap overpriced afford worth
service staff support: waiter waitress manager employees receptionist attitude: rude friendly polite
food meal cuisine: dish pizza pasta soup meat fish salad dessert breakfast menu: delicious bland
drinks beverages: wine beer cocktails coffee bar:
ambience atmosphere: decor interior music patio noise crowd lighting: cosy cozy noisy loud cramped
location: neighbourhood area view parking:
cleanliness hygiene: dirt toilets housekeeping: clean dirty filthy spotless
room accommodation: bed bathroom shower:
facilities amenities: pool gym wifi lift:
comfort: seat legroom: uncomfortable
waiting speed punctuality: wait queue delay: late slow waited
booking reservation: appointment cancellation:
delivery shipping: shipment courier driver arrival: arrived shipped
packaging: box package wrapping container: dented leaked crushed
availability stock: stores supply: locally discontinued
quality: taste flavour texture freshness ingredients workmanship: fresh stale bland flimsy
taste flavour: smell sweetness: delicious tasty bland sweet salty bitter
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
workload: pace hours:
doctor care: nurse treatment:
story plot: characters ending acting writing:
salary pay: benefits bonus:
management: boss colleagues:
safety security: danger:
"""
FAMILIES = [[part.split() for part in line.split(":")] for line in _FAMILIES.strip().splitlines()]
ASPECTS = sorted({word for names, members, _ in FAMILIES for word in (*names, *members)})

# A category with such a name takes the opinions that are about nothing in particular.
_WHOLES = "overall general product item experience restaurant hotel shop company course"
WHOLES = _WHOLES.split()

# A word of the reviews can name a category if it is nearer to an aspect than to any of these.
_OTHER_WORDS = """
good great excellent amazing nice best better bad terrible poor awful love like enjoy hate happy
disappointed delicious tasty fresh friendly rude helpful useful easy hard difficult cheap expensive
fast slow clean dirty comfortable small big long new old sweet hot cold interesting boring perfect
recommend thanks buy bought order use used get got make try go went come eat drink learn learned
teach taught understand know think want need find found give take work say stay arrived the and but
with for this that they you our was were have has been would will can not very really too just also
always never all some more much many other one two first time day year thing lot way people what
when how there here because about after again only well review stars
start end final part loud quiet
"""
OTHER_WORDS = _OTHER_WORDS.split()
