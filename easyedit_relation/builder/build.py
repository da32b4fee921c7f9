"""The four stages, from files of facts to a set of relation cases."""

import hashlib
import random
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any, Literal, TypeVar

from ..data.errors import InputError
from ..data.files import PathLike, user_cache
from .candidates import Candidate, Kind, from_model, from_table
from .collect import Drop, Fact, collect
from .filters import Structure, known_by, paraphrases, sound, verified
from .output import Built
from .relations import Table, fill
from .speakers import LocalSpeaker, ServerSpeaker, Speaker

Item = TypeVar("Item")

#: Of each relation's facts, one in so many is never edited, and serves as a neighbour.
NEIGHBOUR_EVERY, MAX_NEIGHBOURS = 4, 12
#: The share of facts whose first case is conditional.
CONDITIONAL_SHARE = 0.3
ROUND = 256


@dataclass
class Builder:
    """docs/builder.md explains the settings."""

    size: int | None = None
    type: Literal["new", "conditional", "both"] = "both"
    known_by: str | None = None
    generator: str | None = None
    generator_url: str = ""
    verifier: str | None = None
    verifier_url: str = ""
    workers: int = 8
    cache: PathLike | None = None
    seed: int = 0

    def build(self, sources: Sequence[PathLike]) -> Built:
        start, self._table, self._dropped = time.perf_counter(), Table(), list[Drop]()
        generator, verifier = self._speakers()
        collected = list(self._kept(collect(sources, self._table)))
        facts, neighbours = self._set_aside(self._chosen(collected))
        structure, kept, wanted = Structure(), list[Candidate](), self._wanted(facts)
        while batch := list(
            islice(wanted, min(ROUND, self.size - len(kept)) if self.size else ROUND)
        ):
            written = (
                from_model(batch, generator)
                if generator
                else [from_table(*pair, self._table, self.seed) for pair in batch]
            )
            passed = list(self._kept(map(structure.admit, self._kept(written))))
            kept += self._kept(verified(passed, verifier)) if verifier else passed
        if not kept:
            raise InputError(f"no case is left{self._commonest_drop()}")

        notes = [] if verifier else ["No verifier model has checked these cases."]
        if self.size and len(kept) < self.size:
            notes.append(
                f"The facts give only {len(kept)} of the {self.size} cases that were asked for."
            )
        # An address may hold a password.
        settings = {
            k: v for k, v in asdict(self).items() if not k.endswith("_url") and k != "cache"
        }
        return Built(
            [self._case(candidate, neighbours[candidate.fact.relation]) for candidate in kept],
            self._dropped,
            {**settings, "sources": [Path(source).name for source in sources]},
            {"build": time.perf_counter() - start},
            {"facts": len(collected)},
            notes,
        )

    def _commonest_drop(self) -> str:
        for reason, count in Counter(drop.reason for drop in self._dropped).most_common(1):
            example = next(drop.detail for drop in self._dropped if drop.reason == reason)
            return f"; {count} dropped because {reason}, such as {example!r}"
        return ""

    def _speakers(self) -> list[Speaker | None]:
        roles = {
            "generator": (self.generator, self.generator_url),
            "verifier": (self.verifier, self.verifier_url),
        }
        if self.verifier and self.verifier == self.generator:
            raise InputError("the verifier must be another model than the generator")
        cache, speakers = Path(self.cache or user_cache() / "replies"), list[Speaker | None]()
        # One server's key must never go to another.
        one_server = len({url for _, url in roles.values() if url}) == 1
        for role, (model, url) in roles.items():
            if url and not model:
                raise InputError(f"{role}: name the model that the server should run")
            if model and url:
                keys = [f"{role.upper()}_API_KEY", *["OPENAI_API_KEY"] * one_server]
                speakers.append(ServerSpeaker(model, cache, url, keys, self.workers))
            else:
                speakers.append(LocalSpeaker(model, cache) if model else None)
        return speakers

    def _kept(self, items: Iterable[Item | Drop]) -> Iterator[Item]:
        for item in items:
            if isinstance(item, Drop):
                self._dropped.append(item)
            else:
                yield item

    def _chosen(self, collected: list[Fact]) -> list[Fact]:
        """Sound and distinct facts, a relation at a time in turn, so that any first few vary."""
        groups: dict[str, dict[object, Fact]] = defaultdict(dict)
        for fact in self._kept(map(sound, collected)):
            key = fact.subject if fact.relation else fact.prompt
            if groups[fact.relation].setdefault(key, fact) is not fact:
                self._dropped.append(
                    Drop("its subject already has this relation", fact.subject, fact.prompt)
                )
        draw = random.Random(self.seed)
        shuffled = [draw.sample(list(group.values()), len(group)) for group in groups.values()]
        facts = list(filter(None, chain(*zip_longest(*draw.sample(shuffled, len(shuffled))))))
        if not self.known_by:
            return facts
        # Twice as many leave room for the neighbours, and for the cases that will be dropped.
        return list(islice(self._kept(known_by(self.known_by, facts)), self.size and 2 * self.size))

    def _set_aside(self, facts: list[Fact]) -> tuple[list[Fact], dict[str, list[Fact]]]:
        """The facts to edit, and each relation's neighbours, whose subjects are never edited."""
        groups = defaultdict(list)
        for fact in facts:
            groups[fact.relation].append(fact)
        neighbours = {
            relation: group[::-1][: min(len(group) // NEIGHBOUR_EVERY, MAX_NEIGHBOURS)]
            for relation, group in groups.items()
        }
        spared = {fact.subject for group in neighbours.values() for fact in group}
        self._dropped += [
            Drop("its subject is kept as a neighbour", f.subject, f.prompt)
            for f in facts
            if f.subject in spared
        ]
        return [fact for fact in facts if fact.subject not in spared], neighbours

    def _wanted(self, facts: list[Fact]) -> Iterator[tuple[Fact, Kind]]:
        """Every fact gets one case before any gets its second."""
        if self.type != "both":
            return ((fact, self.type) for fact in facts)
        draw = random.Random(self.seed)
        orders: list[tuple[Kind, Kind]] = [
            ("conditional", "new") if draw.random() < CONDITIONAL_SHARE else ("new", "conditional")
            for _ in facts
        ]
        return (
            (fact, order[turn])
            for turn in (0, 1)
            for fact, order in zip(facts, orders, strict=True)
        )

    def _case(self, candidate: Candidate, neighbours: list[Fact]) -> dict[str, Any]:
        fact, draw = candidate.fact, random.Random(f"{self.seed} {candidate.prompt}")
        chosen = draw.sample(neighbours, min(2, len(neighbours)))
        others = [other.object for other in neighbours if other.object != fact.object]
        return {
            "id": "case-" + hashlib.sha256(candidate.prompt.encode()).hexdigest()[:10],
            "type": candidate.kind,
            "relation": fact.relation,
            "subject": fact.subject,
            "object": fact.object,
            "old_prompt": fact.prompt,
            "new_prompt": candidate.prompt,
            "old_paraphrases": paraphrases(fact, fact.paraphrase, fact.prompt),
            "new_paraphrases": paraphrases(
                fact, candidate.paraphrase, candidate.prompt, fact.prompt
            ),
            "unrelated_prompts": [
                fill(w, fact.subject) for w in draw.sample(self._table.unrelated, 2)
            ],
            "neighbours": [{"prompt": other.prompt, "answer": other.object} for other in chosen],
            "other_answer": draw.choice(others) if others and fact.relation else None,
        }
