"""Invented, model-labelled text that shows any encoder what an opinion is, in any domain.

It is in English. The models for other languages put a translation near its original.
"""

import re

from absa.data.cues import FAMILIES

# A category's prototype is the mean of these, with its name and with its description.
TEMPLATES = (
    "{}",
    "The {} was great.",
    "The {} was terrible.",
    "I liked the {}.",
    "The {} was disappointing.",
)

# The three kinds speak of much the same things, so that they differ only in their opinions.
_COMPLAINTS = """
I was very disappointed with it. This was a waste of time and money. It is not worth it. The quality
is poor. They were rude and no help at all. It took far too long. It stopped working after a week. I
would not recommend this to anyone. It is too expensive for what you get. Some parts were confusing
and hard to follow. It could have been a lot better. I wish there were more choice. It was much
smaller than I expected. Never again. It arrived damaged. The whole thing was bland and boring. My
only complaint is the noise. I did not like it at all. It needs improvement. It was dirty and
smelled awful. The room was cramped and the bed sagged. The battery barely lasts half a day. Nobody
ever answered my emails. We waited an hour and no one apologised. The sauce had hardly any flavour.
The instructions could be clearer. The app keeps crashing since the update. A bit pricey for such a
small amount. The parcel came two weeks late. I expected more depth. The seams came apart in the
first wash. The plot drags in the middle. The doctor hardly listened to me. The seats are too
narrow. I would have liked more examples. but the sound is rather tinny. The music was so loud that
we could not talk. It is okay, but nothing special. I sent it back. Save your money and look
elsewhere. The lid does not close properly. Half of them were broken. They should fix the heating.
It was way too sweet for me. The speaker mumbles and rushes through it. Not what was shown in the
pictures. I was charged twice and am still waiting for a refund. It gets very hot and the fan is
noisy. The portions have shrunk. My children would not touch it. I have had much better elsewhere.
The screen scratches easily. Setting it up was a nightmare. The pay is low and the hours are long.
It is a long way from anything. The bathroom had not been cleaned. It made no difference at all. The
material feels thin and cheap. Some of the information is out of date. It was a little too basic.
Sadly the choice is very limited. The driver was careless and impatient. Our flight was cancelled
without warning. It runs small, so I could not wear it. The meat was dry and overcooked. I do not
understand the good reviews. The only downside is the weight. I struggled to get through it. The
connection drops all the time. It left a strange aftertaste. There is no way to get any help. The
questions were vague and repetitive. It used to be good, but has gone downhill. I am not impressed.
It would be nice if it came with a case. The buttons are fiddly. We felt ignored and unwelcome. It
did not live up to the hype. Too many adverts. It is getting hard to find.
"""
_PRAISE = """
I was very happy with it. This was worth every penny. I love it. The quality is excellent. They were
friendly and helpful. It was quick and easy. It has worked perfectly for a year. I would recommend
this to anyone. It is cheap for what you get. Everything was clear and well organised. It could not
have been better. There is plenty of choice. It is not too big and not too small. I will be back. It
arrived on time with no problems. The whole thing was fun and interesting. I have no complaints.
Thank you so much! Not bad at all. It was clean and comfortable. The room was spacious and the bed
was so comfortable. The battery easily lasts two days. They answered my email within the hour. We
were seated at once, even though it was busy. The sauce was full of flavour. The instructions could
not be clearer. The app has never crashed on me. A bargain for such a generous amount. The parcel
came two days early. It went deeper than I expected. It still looks new after many washes. I could
not put it down. The doctor really took time to listen. The seats have plenty of room. I liked the
many examples. but the sound is surprisingly rich. The music made for a lovely evening. It is
something really special. I have already bought a second one. Look no further, this is the one. The
lid closes nice and tight. Every one was in perfect condition. They have thought of everything. It
was just sweet enough for me. The speaker explains it all so well. Even better than in the pictures.
They refunded me without any fuss. It stays cool and you never hear the fan. The portions are huge.
My children keep asking for more. It is the best that I have ever had. The screen is bright and
sharp. Setting it up took five minutes. The pay is fair and the hours are flexible. It is a short
walk from everything. The bathroom was spotless. It made a huge difference. The material feels solid
and well made. The information is thorough and up to date. It was pitched at just the right level.
There is something for everyone. The driver was careful and polite. Our flight left right on time.
It fits like a glove. The meat melted in the mouth. I do not understand the bad reviews. The best
thing is how light it is. I enjoyed every minute of it. The connection is rock solid. It has no
aftertaste whatsoever. Help is always at hand. The questions really made me think. It gets better
every time. I was pleasantly surprised. It is nice that it comes with a case. The buttons are simple
to use. We were made to feel at home. It did not disappoint. No annoying adverts. I am so glad that
I found it.
"""
_NO_OPINION = """
We went there on a Tuesday. I bought this for my daughter. I have been using another kind for years.
A friend told me about it. It comes in a box of twelve. I had no experience of this before. We
ordered two of them. I usually do this in the morning. My husband cannot have the ordinary ones. So
I decided to give it a try. Here is my review. I live in a small town. You have to add the rest
yourself. I do not know much about these things. There are three parts. I was looking for something
else at first. Then we asked for the bill. I have had trouble with my back since last year. It
depends on what you need. This was our first time. We had a room on the third floor. I charge it
every night. I wrote to them on Monday. We arrived at about eight. It is served with a sauce. I read
the instructions first. I installed the app last month. I paid by card. I had it sent to my office.
I wanted to learn the basics. I wash it at thirty degrees. The story is set in a fishing village. I
went in for a check-up. We sat near the back. Each chapter ends with an example. but I mostly listen
on the train. There is a band on Fridays. It is much like the older version. I ordered it online. I
looked at several before choosing. It has a lid and two handles. There are six in a pack. They are
closed on Sundays. I take mine without sugar. The speaker works at a university. I have added some
pictures. You pay once a month. I use it for work and for email. We shared a starter. I have two
children. I have tried a few others. I put a cover on the screen. My son set it up. I worked there
for three years. It is on the north side of town. The bathroom is down the hall. I take it twice a
day. It is made of cotton. It covers the years after the war. I am a complete beginner. I chose the
blue one. The driver met us at the station. We flew out in June. I normally wear a medium. My wife
had the lamb. I read the reviews beforehand. It weighs about a kilo. I finished it last week. The
router is upstairs. I mix it with water. You can call or write. There are ten questions. We have
been coming since it opened. I did not know what to expect. I keep it in a case. The buttons are on
the side. We were a party of four. Everyone has been talking about it. I have the free version. My
old one broke, so I needed another.
"""
COMPLAINTS, PRAISE, NO_OPINION = (
    re.split("(?<=[.!]) ", " ".join(own.split())) for own in (_COMPLAINTS, _PRAISE, _NO_OPINION)
)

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
where which who why while before between through over around
start end final part loud quiet amazon google samsung ebay walmart
"""
OTHER_WORDS = _OTHER_WORDS.split()
