"""What the words of a free reply show."""

import re

from ..data.text import is_unspaced

_FUNCTION_WORDS = re.compile(
    "(?i)a|an|the|this|that|these|those|his|her|its|their|he|she|it|they|i|you|we|is|are|was|were"
    "|be|been|being|has|have|had|do|does|did|of|in|on|at|to|by|for|from|with|about|as|and|or|but"
    "|not|no|yes|now|also|very|one|most|many|some|all|both|what|which|who|where|there|currently"
    "|sure|sorry|called|known|located|s|t|m"
)
#: Words with so many letters in common at the start are taken for forms of one word.
_STEM_LETTERS = 4
_LOOP = re.compile(r"(?<!\S)((?:\S+ )+?)\1\1")
#: The same within a word, or in a script without spaces. "1000000" and "www" are not loops.
_UNSPACED_LOOP = re.compile(r"([^\W\d]{2,}?)\1{3}")


def mentions(text: str, answer: str) -> list[re.Match[str]]:
    """Where the text names the answer as whole words, in either case and perhaps in the plural."""
    answer = re.sub(r"(?i)^(?:the|an?)\s+(?=\S)", "", answer)
    start, end = (
        boundary if character.isalnum() and not is_unspaced(character) else ""
        for character, boundary in ((answer[0], r"(?<!\w)"), (answer[-1], r"s?(?!\w)"))
    )
    words = r"\s+".join(map(re.escape, answer.split()))
    return list(re.finditer(f"(?i){start}{words}{end}", text))


def without(text: str, name: str) -> str:
    """The text with each mention of the name taken out: "Mexico City" does not answer "Mexico"."""
    for mention in reversed(mentions(text, name) if name else []):
        text = f"{text[: mention.start()]}\N{HORIZONTAL ELLIPSIS}{text[mention.end() :]}"
    return text


def loops(text: str) -> bool:
    """Whether a word or a phrase comes three times running."""
    words = "".join(f"{word} " for word in re.findall(r"\w+(?:[.,]\d+)*", text.casefold()))
    return bool(_LOOP.search(words) or _UNSPACED_LOOP.search(text))


def stems(text: str) -> set[str]:
    """The starts of the words that carry meaning."""
    words = re.findall(r"\w+", text.casefold())
    return {word[:_STEM_LETTERS] for word in words if not _FUNCTION_WORDS.fullmatch(word)}


def gist(reply: str, prompt: str, proper: bool = False) -> str:
    """The first word or name in the reply's first sentence that the prompt did not give it.

    With `proper`, only a name or a number will do.
    """
    sentence, given = re.split(r"[.!?](?:\s|$)|\n", reply.strip())[0], stems(prompt)
    for word in re.finditer(r"\w+", sentence):
        if stems(word[0]) - given and not (proper and word[0][0].islower()):
            name = re.match(r"[A-Z]\w*(?: [A-Z]\w*)*", sentence[word.start() :])
            return (name or word)[0]
    return ""
