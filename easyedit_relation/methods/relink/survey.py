"""What Relink works out once for a model, and caches."""

from dataclasses import dataclass, replace
from itertools import chain

import torch
from torch import Tensor

from ...engine.network import Network
from ...engine.packs import Pack
from ...engine.statistics import Statistics, cached_tensors
from ...engine.tree import Tokens, plant
from .beacon import CODE_SHARE, BeaconTrainer
from .detectors import Background, constant_one, mean_moment
from .neurons import input_modules
from .wordings import Lexicon, Writer

#: Some of the background is as short as prompts are. So many times as much is long, because a
#: detector that had never seen late positions would fire on them.
SHORT_TOKENS, LONG_TOKENS, LONG_SHARE = 12, 1024, 2
#: Added to the diagonal under the gates' detectors, in units of a typical input's variance.
#: Directions that the survey hardly saw tell examples apart, but are noise in real text.
SHRINKAGE = 0.45
ORDINARY_SHARE = 0.2
_ROLES = ("tags", "gates", "links")


@dataclass(frozen=True)
class Site:
    """A layer where neurons are taken."""

    layer: int
    ordinary: Background
    #: The same, with text about tagged subjects added.
    tagged: Background
    #: Weights that score about 1 on any input. They stand in for a bias, which an adapter lacks.
    one: Tensor
    #: The root mean square of an ordinary hidden state.
    scale: Tensor

    def including(self, inputs: Tensor) -> "Site":
        """The site where these inputs, too, must leave detectors at 0 and `one` at 1."""
        moment = mean_moment(inputs)
        ordinary, tagged = (Background(own.moment + moment) for own in (self.ordinary, self.tagged))
        # Codes and relays throw `one` off, unless it is fitted to them as well.
        one = tagged.solve(self.tagged.moment @ self.one + inputs.mean(0))
        return replace(self, ordinary=ordinary, tagged=tagged, one=one)

    def presence(self, inputs: Tensor) -> Tensor:
        """Weights that score 1 on inputs like these, and 0 on ordinary text."""
        weights = self.ordinary.including(inputs).solve(inputs.mean(0))
        return weights / (inputs @ weights).mean()


@dataclass(frozen=True)
class Survey:
    tags: Site
    gates: Site
    links: Site
    beacon: Tensor
    code_size: Tensor
    #: What a wording must stand out from: other prompts about tagged subjects, above all.
    asides: Background
    #: What a subject's code must stand out from.
    codes: Background


def lexicon_of(statistics: Statistics) -> Lexicon:
    prompter, ledger = statistics.prompter, statistics.ledger
    if "relink lexicon" not in ledger.constants:
        with ledger.unedited():
            passages = statistics.sampled_text().passages()
        texts = (prompter.decode(passage[len(prompter.opening) :]) for passage in passages)
        ledger.constants["relink lexicon"] = Lexicon(" ".join(texts))
    return ledger.constants["relink lexicon"]


def survey_of(
    statistics: Statistics, layers: list[int], beacon_size: float, first: Survey | None = None
) -> Survey:
    """`layers` are those of the tags, the gates and the links.

    A model has one beacon, so a survey of further layers takes that of the `first`.
    """
    ledger, style = statistics.ledger, "chat" if statistics.prompter.use_chat_template else "plain"
    numbers = [*layers, first.gates.layer] if first else layers
    name = f"relink-{'-'.join(map(str, numbers))}-{beacon_size:g}-{style}.safetensors"
    if name not in ledger.constants:
        ledger.constants[name] = cached_tensors(
            statistics.own_folder / name,
            name,
            lambda: _measure(statistics, layers, beacon_size, first),
            fingerprint=ledger.fingerprint,
        )
    found = {
        key: value.to(statistics.network.device) for key, value in ledger.constants[name].items()
    }
    sites = []
    for role, layer in zip(_ROLES, layers, strict=True):
        ordinary, tagged, one, scale = (
            found[f"{role}.{part}"] for part in ("ordinary", "tagged", "one", "scale")
        )
        sites.append(Site(layer, Background(ordinary), Background(ordinary + tagged), one, scale))
    tags, gates, links = sites
    asides = Background(found["gates.tagged"] + ORDINARY_SHARE * gates.ordinary.moment)
    asides, codes = (
        own.shrunk(SHRINKAGE * found["gates.spread"]) for own in (asides, gates.tagged)
    )
    code_size = CODE_SHARE * beacon_size * tags.scale
    return Survey(tags, gates, links, found["beacon"], code_size, asides, codes)


def _measure(
    statistics: Statistics, layers: list[int], beacon_size: float, first: Survey | None
) -> dict[str, Tensor]:
    network, prompter = statistics.network, statistics.prompter
    writer = Writer(lexicon_of(statistics), seed=0)
    with statistics.ledger.unedited():
        texts = _background_texts(statistics.sampled_text().passages(), network.window)
        inputs, scales = _ordinary_inputs(network, texts, layers)
        trainer = BeaconTrainer(
            network, prompter, writer, layers[0], layers[1], beacon_size * scales[0]
        )
        beacon = first.beacon if first else trainer.train(Background.of(inputs[1]).moment.inverse())
        # A tag is written after its own layer has read.
        readings = [inputs[0], *trainer.readings(beacon, layers[1:])]
    found = {"beacon": beacon}
    for role, ordinary, tagged, scale in zip(_ROLES, inputs, readings, scales, strict=True):
        found |= {
            f"{role}.ordinary": Background.of(ordinary).moment,
            f"{role}.tagged": mean_moment(tagged),
            f"{role}.spread": tagged.var(0).median(),
            f"{role}.one": constant_one(torch.cat([ordinary, tagged])),
            f"{role}.scale": scale,
        }
    return found


def _ordinary_inputs(
    network: Network, texts: list[Tokens], layers: list[int]
) -> tuple[list[Tensor], list[Tensor]]:
    """What each layer's MLP reads at each token, and the typical size of its hidden state."""
    modules = [input_modules(network, layer)[0] for layer in layers]
    modules += [network.anatomy.layer_module_tmp.format(layer) for layer in layers]
    packs = (Pack(network, tree) for tree, _ in plant(texts, network.token_budget))
    found = [pack.inputs(pack.embeddings, range(layers[-1] + 1), modules) for pack in packs]
    joined = [torch.cat(parts) for parts in zip(*found, strict=True)]
    sizes = [hidden.square().mean(1).sqrt().median() for hidden in joined[len(layers) :]]
    return joined[: len(layers)], sizes


def _background_texts(passages: list[Tokens], window: int) -> list[Tokens]:
    short = [passage[:SHORT_TOKENS] for passage in passages]
    running = tuple(chain(*(passage[1:] for passage in passages)))
    running = running[: LONG_SHARE * sum(map(len, short))]
    length, first = min(LONG_TOKENS, window) - 1, passages[0][:1]
    return short + [first + running[i : i + length] for i in range(0, len(running), length)]
