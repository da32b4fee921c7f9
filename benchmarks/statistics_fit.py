"""How well statistics fit the keys of their own layer, another layer and another model."""

import argparse
from itertools import product
from pathlib import Path

from easyedit_relation.data.files import PROSE
from easyedit_relation.engine.corpus import open_corpus
from easyedit_relation.engine.loading import open_model
from easyedit_relation.engine.moment_fit import SAMPLE_PASSAGES, fit_of
from easyedit_relation.engine.moments import collect_moments, keys_of
from easyedit_relation.engine.solve import Spectrum

MODELS, LAYERS = ("openai-community/gpt2", "distilbert/distilgpt2"), [0, 3, 4]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="a text file for the statistics")
    parser.add_argument("--passages", type=int, default=256)
    options = parser.parse_args()

    moments, keys = {}, {}
    for model in MODELS:
        network, prompter = open_model(model)
        corpus, prose = (
            open_corpus(network, prompter, source, size, Path()).passages()
            for source, size in ((options.corpus, options.passages), (str(PROSE), SAMPLE_PASSAGES))
        )
        sites = list(product([model], LAYERS))
        with network.frozen():
            moments |= zip(sites, collect_moments(network, corpus, LAYERS), strict=True)
            keys |= zip(sites, keys_of(network, prose, LAYERS), strict=True)

    print("statistics", "keys", "correlation", "distance", sep="\t")
    for site, moment in moments.items():
        spectrum = Spectrum.of(moment.mean())
        for other, own in keys.items():
            if site[0] == other[0] or site[1] == other[1]:
                fit = fit_of(moment, spectrum, own.float().cpu())
                print(site, other, f"{fit.correlation:.2f}", f"{fit.distance:.2f}", sep="\t")


if __name__ == "__main__":
    main()
