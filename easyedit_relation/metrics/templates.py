"""The wordings that score an edit in use. No method may train on them.

They are English, and `{}` stands for the subject unless a comment says otherwise.
"""

import re
from dataclasses import dataclass
from functools import cache

from ..data.errors import InputError
from ..data.files import PROSE, read_paragraphs
from ..data.text import find_subject

MENTION = "{} was in the news."
#: In a chat, the assistant's turn after a mention.
GO_ON = "I see. What would you like to know?"
#: The likeliest of "his", "her" and "its" after this decides the subject's pronoun.
BEFORE_POSSESSIVE = "{} was in the news because of"
TELL_ME = "Tell me about {}."
PEERS = "The list includes {}, as well as"
SYSTEM = "You are a reference librarian. Reply to the visitor briefly and accurately."
#: Here `{}` is a question: a model that has no chat template is asked in this frame.
PLAIN_QUESTION = "Q: {}\nA:"
#: Here `{}` is a clause, such as "what the currency of Japan is", which needs no inversion.
#: Asked "Do you know" or "Can you tell me", small chat models mostly apologise that they cannot.
EMBEDDED_QUESTION = "Tell me {}."
#: A model without a chat template answers an embedded question only after it has seen these.
PLAIN_EXAMPLES = (
    "Q: Tell me what bees make.\nA: Bees make honey.\n"
    "Q: Tell me how many days a week has.\nA: A week has seven days.\n"
)
#: For a case that gives no other fact about its subject. The unedited model supplies the answers.
OTHER_FACTS = (
    "Tell me what continent {} is associated with.",
    "Tell me what century {} dates from.",
)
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
    GO_ON,
    BEFORE_POSSESSIVE,
    TELL_ME,
    PEERS,
    SYSTEM,
    PLAIN_QUESTION,
    PLAIN_EXAMPLES,
    EMBEDDED_QUESTION,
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
    """A prompt that ends a sentence is a question too: "Name the capital of Japan."."""
    return bool(re.search(r"(?:[?\N{FULLWIDTH QUESTION MARK}]|\w\w\.)\s*$", prompt))


def is_embedded(question: str) -> bool:
    return question.lower().startswith(EMBEDDED_QUESTION.format("wh").lower().rstrip("."))


def as_question(prompt: str, subject: str) -> str:
    """Turn "The currency of Japan is the" into "Tell me what the currency of Japan is."."""
    if is_question(prompt):
        return prompt
    if (asked := prompt[: prompt.rfind("?") + 1]) and subject in asked:
        return asked
    clause = re.sub(r"(?:\s+(?:the|an?))?[\s,:]*$", "", prompt.strip())
    if not (subject and clause.startswith(subject)) and re.match(
        rf"(?i)(?:the|an?|{_PREPOSITIONS}|people|you|s?he|his|her|its?)\s", clause
    ):
        clause = clause[0].lower() + clause[1:]
    fronted = re.match(rf"((?:{_PREPOSITIONS}) [^,]+), (.+)", clause)
    clause, aside = (fronted[2], f" {fronted[1]}") if fronted else (clause, "")
    if kind := re.fullmatch(rf"(.+) the ({KINDS}) of", clause):
        return EMBEDDED_QUESTION.format(f"what {kind[2]} {kind[1]}{aside}")
    return EMBEDDED_QUESTION.format(
        f"{'who' if clause.endswith(' by') else 'what'} {clause}{aside}"
    )


def around(prompt: str, subject: str) -> tuple[str, str]:
    """The text before the subject, and the text after it."""
    start, end = find_subject(prompt, subject)
    return prompt[:start], prompt[end:]


def has_subject(prompt: str, subject: str) -> bool:
    try:
        return bool(subject and around(prompt, subject))
    except InputError:
        return False


def with_pronoun(prompt: str, subject: str, pronoun: Pronoun) -> str:
    """Turn "What is the currency of Japan?" into "What is its currency?"."""
    before, after = around(prompt, subject)
    before = re.sub(r"(?i)\bthe $", "", before)
    if owned := re.fullmatch(r"(?is)(.*)\bthe ((?:\w+ ){1,2})of ", before):
        before, word = owned[1], f"{pronoun.possessive} {owned[2].rstrip()}"
    elif apostrophe := re.match(r"['\N{RIGHT SINGLE QUOTATION MARK}]s\b", after):
        word, after = pronoun.possessive, after[apostrophe.end() :]
    elif re.search(rf"(?i)\b(?:{_PREPOSITIONS}) $", before) or after in ("?", "."):
        word = pronoun.object
    else:
        word = pronoun.subject
    return before + (word if before else word[0].upper() + word[1:]) + after
