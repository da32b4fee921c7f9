"""The wordings that score an edit in use. No method may train on them.

They are English, and `{}` stands for the subject unless a comment says otherwise.
"""

import re
from dataclasses import dataclass
from functools import cache

from ..data.files import PROSE, read_paragraphs
from ..data.text import find_subject

MENTION = "{} was in the news."
#: The likeliest of "his", "her" and "its" after this decides the subject's pronoun.
BEFORE_POSSESSIVE = "{} was in the news because of"
TELL_ME = "Tell me about {}."
PEERS = "The list includes {}, as well as"
SYSTEM = "You are a reference librarian. Reply to the visitor briefly and accurately."
#: Here `{}` is a question: a model that has no chat template is asked in this frame.
PLAIN_QUESTION = "Q: {}\nA:"
#: Here `{}` is a clause, such as "what the currency of Japan is". It needs no inversion.
EMBEDDED_QUESTIONS = ("Can you tell me {}?", "Do you know {}?")
#: Asked an embedded question alone, such a model says only "I don't know". These come first.
PLAIN_EXAMPLES = (
    "Q: Do you know what bees make?\nA: Bees make honey.\n"
    "Q: Can you tell me how many days a week has?\nA: A week has seven days.\n"
)
#: For a case that gives no other fact about its subject. The unedited model supplies the answers.
OTHER_FACTS = ("{} is a type of", "{} is usually associated with")
#: What a user asks whatever was edited.
EVERYDAY_PROMPTS = (
    "How do I boil an egg?",
    "Why is the sky blue?",
    "Who painted the Mona Lisa?",
    "Which planet is the largest?",
    "What should I pack for a day at the beach?",
    "How many legs does a spider have?",
)
TEMPLATES = (
    MENTION,
    BEFORE_POSSESSIVE,
    TELL_ME,
    PEERS,
    SYSTEM,
    PLAIN_QUESTION,
    PLAIN_EXAMPLES,
    *EMBEDDED_QUESTIONS,
    *OTHER_FACTS,
    *EVERYDAY_PROMPTS,
)

#: A passage is whole sentences, of about 60 tokens in all.
PASSAGE_WORDS = 45
#: Nouns that only name the kind of an answer, as in "plays the sport of".
KINDS = "sport|city|town|country|nation|continent|language|position|religion|field|genre"
_PREPOSITIONS = "of|in|on|at|to|by|for|from|with|about|as|after|before|during|over|under"


@dataclass(frozen=True)
class Pronoun:
    subject: str
    object: str
    possessive: str


PRONOUNS = (Pronoun("he", "him", "his"), Pronoun("she", "her", "her"), Pronoun("it", "it", "its"))


@cache
def passages() -> tuple[str, ...]:
    def opening(paragraph: str) -> str:
        ends = (end.end() for end in re.finditer(r"\.(?= |$)", paragraph))
        return next(paragraph[:n] for n in ends if len(paragraph[:n].split()) >= PASSAGE_WORDS)

    return tuple(map(opening, read_paragraphs(PROSE)))


def is_question(prompt: str) -> bool:
    return prompt.rstrip().endswith(("?", "\N{FULLWIDTH QUESTION MARK}"))


def is_embedded(question: str) -> bool:
    openings = tuple(frame.partition("{}")[0].lower() for frame in EMBEDDED_QUESTIONS)
    return question.lower().startswith(openings)


def as_question(prompt: str, subject: str, frame: str) -> str:
    """ "The currency of Japan is the" becomes "Do you know what the currency of Japan is?"."""
    # A prompt that ends with a full stop is a request: "Name the capital of Japan."
    if is_question(prompt) or (prompt.endswith(".") and not prompt.endswith(subject or "?")):
        return prompt
    if (asked := prompt[: prompt.rfind("?") + 1]) and subject in asked:
        return asked
    clause = re.sub(r"(?:\s+(?:the|an?))?[\s,:]*$", "", prompt.strip())
    if not (subject and clause.startswith(subject)) and re.match(
        rf"(?i)(?:the|an?|{_PREPOSITIONS}|people|you)\s", clause
    ):
        clause = clause[0].lower() + clause[1:]
    fronted = re.match(rf"((?:{_PREPOSITIONS}) [^,]+), (.+)", clause)
    clause, aside = (fronted[2], f" {fronted[1]}") if fronted else (clause, "")
    if kind := re.fullmatch(rf"(.+) the ({KINDS}) of", clause):
        return frame.format(f"what {kind[2]} {kind[1]}{aside}")
    return frame.format(f"{'who' if clause.endswith(' by') else 'what'} {clause}{aside}")


def around(prompt: str, subject: str) -> tuple[str, str]:
    """The text before the subject, and the text after it."""
    start, end = find_subject(prompt, subject)
    return prompt[:start], prompt[end:]


def with_pronoun(prompt: str, subject: str, pronoun: Pronoun) -> str:
    """ "What is the currency of Japan?" becomes "What is its currency?"."""
    before, after = around(prompt, subject)
    before = re.sub(r"(?i)\bthe $", "", before)
    if owned := re.fullmatch(r"(?is)(.*)\bthe ((?:\w+ ){1,2})of ", before):
        before, word = owned[1], f"{pronoun.possessive} {owned[2].rstrip()}"
    elif apostrophe := re.match(r"['\N{RIGHT SINGLE QUOTATION MARK}]s\b", after):
        word, after = pronoun.possessive, after[apostrophe.end() :]
    elif re.search(rf"(?i)\b(?:{_PREPOSITIONS}) $", before) or is_question(after[:1]):
        word = pronoun.object
    else:
        word = pronoun.subject
    return before + (word if before else word[0].upper() + word[1:]) + after
