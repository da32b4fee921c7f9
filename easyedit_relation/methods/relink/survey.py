"""What Relink works out once for a model, and caches."""

from dataclasses import dataclass
from itertools import chain

import torch
from torch import Tensor

from ...engine.network import Network
from ...engine.packs import Pack
from ...engine.statistics import Statistics, cached_tensors
from ...engine.tree import Tokens, plant
from .beacon import BeaconTrainer
from .detectors import Background
from .neurons import input_modules
from .wordings import Lexicon, Writer

#: Half of the background is as short as prompts are. The rest is long, because a detector that
#: had never seen late positions would fire on them.
SHORT_TOKENS, LONG_TOKENS = 12, 1024


@dataclass(frozen=True)
class Site:
    """A layer where neurons are taken."""

    layer: int
    background: Background
    #: The root mean square of an ordinary hidden state.
    scale: Tensor


@dataclass(frozen=True)
class Survey:
    """A pair of layers: subjects are tagged in the first, and links are made in the second."""

    tags: Site
    links: Site
    beacon: Tensor
    #: The link layer's background, with text about tagged subjects added.
    tagged: Background


def lexicon_of(statistics: Statistics) -> Lexicon:
    prompter, ledger = statistics.prompter, statistics.ledger
    if "relink lexicon" not in ledger.constants:
        with ledger.unedited():
            passages = statistics.sampled_text().passages()
        texts = (prompter.decode(passage[len(prompter.opening) :]) for passage in passages)
        ledger.constants["relink lexicon"] = Lexicon(" ".join(texts))
    return ledger.constants["relink lexicon"]


def survey_of(
    statistics: Statistics, tag_layer: int, link_layer: int, beacon_size: float
) -> Survey:
    network, prompter, ledger = statistics.network, statistics.prompter, statistics.ledger
    style = "chat" if prompter.use_chat_template else "plain"
    name = f"relink-{tag_layer}-{link_layer}-{beacon_size:g}-{style}.safetensors"

    def measure() -> dict[str, Tensor]:
        writer = Writer(lexicon_of(statistics), seed=0)
        with ledger.unedited():
            texts = _background_texts(statistics.sampled_text().passages(), network.window)
            tags, links = (_measure_site(network, texts, n) for n in (tag_layer, link_layer))
            size = beacon_size * tags["scale"]
            trainer = BeaconTrainer(network, prompter, writer, tag_layer, link_layer, size)
            beacon = trainer.train(links["moment"].inverse())
            return {
                **{f"tags.{name}": tensor for name, tensor in tags.items()},
                **{f"links.{name}": tensor for name, tensor in links.items()},
                "beacon": beacon,
                "tagged": trainer.tagged_moment(beacon),
            }

    if name not in ledger.constants:
        ledger.constants[name] = cached_tensors(statistics.own_folder / name, name, measure)
    found = {key: tensor.to(network.device) for key, tensor in ledger.constants[name].items()}
    tags, links = (
        Site(
            layer, Background(found[f"{role}.moment"], found[f"{role}.one"]), found[f"{role}.scale"]
        )
        for role, layer in (("tags", tag_layer), ("links", link_layer))
    )
    tagged = Background(links.background.moment + found["tagged"], links.background.one)
    return Survey(tags, links, found["beacon"], tagged)


def _measure_site(network: Network, texts: list[Tokens], layer: int) -> dict[str, Tensor]:
    inputs, sizes = [], []
    for tree, _ in plant(texts, network.token_budget):
        pack = Pack(network, tree)
        hidden = pack.run(pack.embeddings, range(layer))
        inputs += pack.inputs(hidden, range(layer, layer + 1), input_modules(network, layer)[:1])
        sizes.append(hidden.float().square().mean(1).sqrt())
    return {**vars(Background.of(torch.cat(inputs))), "scale": torch.cat(sizes).median()}


def _background_texts(passages: list[Tokens], window: int) -> list[Tokens]:
    short = [passage[:SHORT_TOKENS] for passage in passages]
    running = tuple(chain(*(passage[1:] for passage in passages)))[: sum(map(len, short))]
    length, first = min(LONG_TOKENS, window) - 1, passages[0][:1]
    return short + [first + running[i : i + length] for i in range(0, len(running), length)]
