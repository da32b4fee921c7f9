"""Some training examples as a token tree, with the nodes that each part of the loss reads."""

from collections.abc import Container, Sequence

from ...engine.tree import TokenTree
from .examples import Link, TrainingExample
from .mentions import Mentions


class MicroBatch:
    def __init__(
        self, examples: Sequence[TrainingExample], mentions: Mentions, links: Container[Link]
    ) -> None:
        self.tree, self.size = TokenTree(), len(examples)
        #: By node: the subject whose tag is on, the link that is on, and whom the text is about.
        self.tags: dict[int, str] = {}
        self.links: dict[int, Link] = {}
        self.about: dict[int, str | None] = {}
        #: (node, token) for each token to say, and (node, banned, outdated) for each to hold.
        self.said: list[tuple[int, int]] = []
        self.held: list[tuple[int, int, int]] = []
        paths, starts = [self.tree.add(example.tokens) for example in examples], set()
        for example, path in zip(examples, paths, strict=True):
            read = path[len(example.prompt) - 1 :]
            self.tags |= {path[each.tagged]: each.subject for each in mentions.find(example.tokens)}
            self.links |= {n: on for n, on in zip(read, example.links, strict=False) if on in links}
            self.about |= dict.fromkeys(read if example.wording else (), example.subject)
            self.said += zip(read, example.answer, strict=False)
            self.held += [
                (n, example.banned, example.outdated) for n in read[len(example.answer) :]
            ]
            starts.add(read[0])

        starts.update(self.tags)
        tails = [path[next(i for i, n in enumerate(path) if n in starts) :] for path in paths]
        #: The nodes that an edit can reach, and those of them that the reference must run too.
        self.moving = sorted({node for tail in tails for node in tail})
        compared = (tail for tail, e in zip(tails, examples, strict=True) if e.rest is not None)
        self.compared = sorted({node for tail in compared for node in tail}) or self.moving[:1]
