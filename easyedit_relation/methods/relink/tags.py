"""Tags: a switch for each subject, which writes the beacon and a code at its last token."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from ...engine.generation import generate
from ...engine.readers import LayerReader
from .circuit import Circuit, Examples
from .claims import Claim
from .detectors import Contrast
from .wordings import Wording, nearest_tokens

RIDGE, WEAK = 200.0, 0.88
MAX_NAMESAKES, SIMILAR_ENDINGS = 6, 12
#: So many of the likeliest tokens after "like SUBJECT or" are continued, by so many more.
PEERS, PEER_TOKENS = 6, 3
#: A pair of neurons gives a tag the same strength in every context where it is at least this far
#: on. That is worth their room until they fill this share of the layer.
FULL_FROM, PAIRED_SHARE = 0.5, 0.15


def tag_subjects(
    circuit: Circuit, claims: Sequence[Claim], known_subjects: Collection[str], threshold: float
) -> None:
    site, beacon = circuit.survey.tags, circuit.survey.beacon
    by_subject, by_word = defaultdict(list), defaultdict(set)
    for claim in claims:
        by_subject[claim.subject].append(claim)
    for subject in {*known_subjects, *by_subject}:
        for word in subject.split():
            by_word[word].add(subject)

    examples, contrasts = Examples(), []
    embeddings = circuit.work.network.model.get_input_embeddings().weight
    ends = [circuit.work.prompter.plain(f" {subject}")[-1] for subject in by_subject]
    similar = nearest_tokens(embeddings, ends, SIMILAR_ENDINGS)
    peers = _peers(circuit, list(by_subject))
    for (subject, own), endings in zip(by_subject.items(), similar, strict=True):
        words = set(subject.split())
        others = {other for word in words for other in by_word[word]} - {subject}
        namesakes = sorted(others, key=lambda other: (len(words ^ set(other.split())), other))
        strangers = namesakes[:MAX_NAMESAKES] + peers[subject]
        contrasts.append(_contrast(circuit, own, strangers, endings, examples))
    inputs = circuit.read(examples.reader(circuit.work), site)
    site = site.including(inputs)
    first, one = site.ordinary.detectors(inputs, contrasts, RIDGE), site.one
    # A context that scores low counts twice in a second fit.
    contrasts = [
        (on + [row for row in on if found[row] < WEAK], off)
        for (on, off), found in zip(contrasts, (first @ inputs.T).tolist(), strict=True)
    ]
    scores = site.ordinary.detectors(inputs, contrasts, RIDGE)
    scores = (scores - threshold * one) / (1 - threshold)
    pool, room = circuit.pool, PAIRED_SHARE * circuit.work.network.key_size
    if pool.in_use(site.layer) + 2 * len(scores) <= room:
        tags = pool.steps(site.layer, scores / FULL_FROM, one)
    else:
        tags = pool.ramps(site.layer, scores, one)
    circuit.own(tags, list(by_subject) * (len(tags.neurons) // len(by_subject)))
    circuit.write(tags, beacon + circuit.survey.code_size * circuit.noise(len(by_subject)))


def _peers(circuit: Circuit, subjects: Sequence[str]) -> dict[str, list[str]]:
    """Others of each subject's kind. By the tags' layer, Nadal looks much like Federer."""
    network, prompter = circuit.work.network, circuit.work.prompter
    prompts = [prompter.opening + prompter.plain(f"like {subject} or") for subject in subjects]
    with circuit.roughly(network.depth):
        final = LayerReader(network, prompts).outputs(network.depth - 1)
        firsts = network.logits(final.to(network.dtype)).topk(PEERS).indices.tolist()
        starts = [
            (subject, (*prompt, first))
            for subject, prompt, row in zip(subjects, prompts, firsts, strict=True)
            for first in row
        ]
        rests = generate(network, [start for _, start in starts], [PEER_TOKENS] * len(starts))
    peers = defaultdict(list)
    for (subject, start), rest in zip(starts, rests, strict=True):
        name = re.search(r"\w+(?: [A-Z\d]\w*)*", prompter.decode([start[-1], *rest.tokens]))
        if name and subject.split()[-1].casefold() not in name[0].casefold():
            peers[subject].append(name[0])
    return peers


def _contrast(
    circuit: Circuit,
    claims: Sequence[Claim],
    strangers: Sequence[str],
    similar: list[int],
    examples: Examples,
) -> Contrast:
    """The subject in several contexts, against names that resemble it or a part of it."""
    prompter, writer, claim = circuit.work.prompter, circuit.writer, claims[0]
    wordings = [
        *(each.wording for each in claims),
        Wording("", ""),
        Wording("The ", ""),
        *(writer.reword(claim.wording) for _ in range(3)),
        *(writer.aside(claim.wording) for _ in range(4)),
    ]
    contexts = circuit.tagged(claim, wordings)
    # Repeats stay, since the subject that opens a text is both common and unlike its other uses.
    on = [examples.add(encoded.up_to("subject_last")) for encoded in contexts]

    last_word = len(prompter.plain(" " + claim.subject.split()[-1]))
    lookalikes = [
        prompter.encode(claim.wording.about(name), name).up_to("subject_last") for name in strangers
    ]
    for encoded in writer.random.choices(contexts, k=3):
        lead, own = encoded.prompt[: encoded.subject.start], encoded.up_to("subject_last")
        other = prompter.plain(" " * bool(lead) + writer.name())
        lookalikes += [lead + other, own[:-1] + prompter.plain(" " + writer.name())[-1:]]
        endings = (own[-n:] for n in (1, last_word) if n < len(encoded.subject))
        lookalikes += [lead + other[:2] + ending for ending in endings]
    # "English" is not "England", though "england" is.
    spelling = prompter.decode(own[-1:]).strip().lower()
    lookalikes += [
        (*own[:-1], t) for t in similar if prompter.decode([t]).strip().lower() != spelling
    ]
    return on, [row for row in map(examples.add, lookalikes) if row not in on]
