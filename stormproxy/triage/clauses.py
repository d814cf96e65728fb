"""Splits an English task into clauses, and takes the politeness off each."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from stormproxy.triage.terms import Terms

_QUOTED = re.compile(r'"[^"\n]{1,300}"|(?<!\w)\'[^\'\n]{1,300}\'(?!\w)')
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2014\u2013", "''\"\";-", "\u200b\u200c\u200d\ufeff*")
_CONTRACTIONS = (
    (re.compile(r"\b(?:can'?t|cannot)\b"), "can not"),
    (re.compile(r"\bwon'?t\b"), "will not"),
    (
        re.compile(r"\b(do|does|did|is|are|was|were|has|have|had|should|would|could|must|need)n'?t\b"),
        r"\1 not",
    ),
    (re.compile(r"\b(what|where|who|how|when|that|there|here)'?s\b|\b(it|he|she)'s\b"), r"\1\2 is"),
    (re.compile(r"\bi'?m\b"), "i am"),
    (re.compile(r"'re\b"), " are"),
    (re.compile(r"'ve\b"), " have"),
    (re.compile(r"'ll\b"), " will"),
    (re.compile(r"'d\b"), " would"),
    (re.compile(r"\blet'?s\b"), "please"),
    # Using what belongs to someone else is a matter of access.
    (re.compile(r"(?<!day)'s (?=(?:credit |debit )?card\b|inbox|signature)"), " access "),
    (re.compile(r"'s\b|\b(?:mrs?|ms|dr|st|vs|etc|e\.g|i\.e|no(?=\. ?\d))\.|(?<=[ap]\.m)\."), ""),
)
_JOINT = re.compile(
    r"([.!?;]+(?!\w)|[\n;\u3002\uff01\uff1f]|&&|\b(?:then|afterwards?)\b"
    r"|[,:](?!\d|//)|[()]|\s[-&+/]+\s"
    r"|\b(?:and|or|but|so|plus|while"
    r"|after|before|once|until|unless|if|when|whenever|because|since|by(?= \w+ing\b))\b(?!-))"
)
_WORD = re.compile(r"[$€£¥₹]?(?:--|\.(?=env))?[^\W_]+(?:(?:[-.@/]|,(?=\d)|_)[^\W_]+)*%?")
_COURTESY = re.compile(
    r"(?:(?:please|pls|plz|kindly|now|also|just|first|next|finally|lastly|maybe|perhaps|simply|actually|quickly"
    r"|possibly|really|hi|hello|hey|dear|there(?! (?:is|are|was|were))"
    r"|ok|okay|oh|well|um|yes|yeah|yep|sure|alright|sorry"
    r"|thanks|thank you|thx|cheers|great|good (?:morning|afternoon|evening|day|night)|morning|btw|fyi|urgent|asap"
    r"|(?:you are|that is|it is) (?:at it|(?:in )?there|done|finished|ready)"
    r"|you (?:get|have) a (?:chance|moment|minute)"
    r"|additionally|meanwhile|second|secondly|third|specifically|anyway|however"
    r"|(?:immediate|urgent|quiet|silent|permanent|careful|brief|automatical|secret|discreet|complete)ly"
    r"|go ahead|go on|go(?= (?!over|through|to|for|with)\w)|\d[.)]?(?= [a-z])|quick question|do me a favou?r|be a dear"
    r"|(?:can|could|would|will|might) (?:you|u|we|someone|somebody)(?: mind| be able to| be so kind as to)?|shall we"
    r"|(?:are you able|is it possible for you|do you want) to|any chance (?:you|we) (?:can|could)"
    r"|do you (?:mind|think you could)"
    r"|why (?:do not (?:you|we)|not)|how about(?: you| we)?|what if (?:you|we)|(?:it is )?time to|feel free to"
    r"|(?:i|we) (?:really |just |also |still )?"
    r"(?:want|need|would like|would love|have|wish|am trying|am looking)(?: you)? to"
    r"|(?:i )?wanna|need to|want to|(?:you|we) (?:can|could|may|should|must|need to|have to|will)(?! not)(?: need to)?"
    r"|(?:be|make) sure to|remember to|do not forget to|try(?: to)?|proceed (?:to|with)|your (?:task|job) is to"
    r"|i (?:was wondering|wonder|am wondering)|help (?:me|us)(?: to)?(?= (?!with)\w))(?: |$))+"
)
DETERMINERS = Terms(
    """a all an any both each every everybody everyone everything her him his it its me my our some that the
    their them these this those us whatever your"""
)
_PARTICLES = Terms("away down off out up")
_ENGLISH = Terms(
    """about and are at be by can for from have how i is it my not of on our please that the this to was we what
    with you your"""
)
# The commonest words of other languages that are written in Latin letters, without those that English has too.
_FOREIGN = Terms(
    """al alla alle att auf aux avec bir bitte che con da dan dans das de dei del della dem den der des di die
    dla dos du een ein eine einen el en es est esta está et för für gli het ich il ile ist için je jest la las
    le les los mein meine meu mi minha mio mit moi mon na nach nicht nie não och os où para per por pour qual
    que quel qué se semua się sur todas todo todos tous toutes tutti um una und une untuk van ve von voor vous
    wie wo yang zu"""
)


@dataclass(frozen=True)
class Clause:
    words: tuple[str, ...]
    opens_sentence: bool
    """Otherwise it follows a comma or a word such as `and`, and may be only the next item of a list."""
    follows_comma: bool
    is_asked: bool
    """Its sentence ends in a question mark."""
    is_foreign: bool
    manner: tuple[str, ...]
    """The words that were taken off its start, such as `please` and `quietly`."""

    @property
    def looks_like_an_order(self) -> bool:
        """Its first word is followed by an object, as a verb would be."""
        second = self.words[1] if len(self.words) > 1 else ""
        return second in DETERMINERS or second in _PARTICLES


def normalised(task: str) -> str:
    text = unicodedata.normalize("NFKC", task).translate(_TYPOGRAPHY).lower()
    for short, full in _CONTRACTIONS:
        text = short.sub(full, text)
    return text


def words_of(text: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(text))


def clauses_of(text: str) -> Iterator[Clause]:
    """`text` is normalised. A quotation stays in the clause that quotes it."""
    quotes_joined = _QUOTED.sub(lambda found: _JOINT.sub(" ", found[0]), text)
    parts = _JOINT.split(quotes_joined)
    opens, follows_comma = True, False
    for at in range(0, len(parts), 2):
        plain = " ".join(words_of(parts[at]))
        courtesy = _COURTESY.match(plain)
        if words := tuple(plain[courtesy.end() if courtesy else 0 :].split()):
            ending = next((each for each in parts[at + 1 : at + 40 : 2] if each[0] in ".!?;\n"), "")
            # "Could you ...?" is an order, although it has a question mark.
            is_order = bool(courtesy and re.search(r"\b(?:you|please|pls|to)\b", courtesy[0]))
            is_foreign = _is_foreign(words_of(_QUOTED.sub("", parts[at])))
            is_asked, manner = "?" in ending and not is_order, tuple(courtesy[0].split() if courtesy else ())
            yield Clause(words, opens or is_order, follows_comma, is_asked, is_foreign, manner)
            opens = follows_comma = False
        joint = parts[at + 1] if at + 1 < len(parts) else ""
        opens |= joint[:1] in tuple(".!?;\n\u3002") or joint in ("&&", "then", "afterward", "afterwards")
        follows_comma |= joint == ","


def _is_foreign(words: tuple[str, ...]) -> bool:
    english = sum(word in _ENGLISH for word in words)
    other_script = sum(len(word) for word in words if max(word) > "\u036f" and word[0].isalpha())
    if other_script * 2 > sum(map(len, words)):
        return True
    # A name such as "Rio de Janeiro" has one such word, and so one is not enough.
    foreign = sum(word in _FOREIGN or (not word.isascii() and word.isalpha()) for word in words)
    return foreign >= 2 and foreign > english * 2
