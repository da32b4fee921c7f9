"""How much text the statistics need: the null space, and the edits, as the corpus grows."""

import argparse
from pathlib import Path

from easyedit_relation import RelationEditor
from easyedit_relation.engine.corpus import PASSAGE_TOKENS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("corpus", help="a text file")
    parser.add_argument("held_out", type=Path, help="another text file, for perplexity")
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--passages", type=int, nargs="+", default=[96, 384, 800])
    parser.add_argument("--limit", type=int, default=30)
    args = parser.parse_args()

    print("| corpus | tokens | free directions | efficacy | specificity | perplexity |")
    print("| --- | --: | --: | --: | --: | --: |")
    for corpus, passages in [(None, None), *((args.corpus, count) for count in args.passages)]:
        settings = {"mom2_dataset": corpus, "mom2_n_samples": passages}
        editor = RelationEditor(
            args.model, "alphaedit", perplexity_text=args.held_out, undo_damage=False, **settings
        )
        report = editor.edit(args.cases, limit=args.limit)
        with editor.workspace() as work:
            layers = editor.hparams.layers_of(work.network)
            spectrum = editor.hparams.statistics(work).spectra(layers)[layers[-1]]
        free = int((spectrum.values < editor.hparams.nullspace_threshold).sum())
        tokens, after = report.statistics["mom2_n_samples"] * PASSAGE_TOKENS, report.after
        print(
            f"| {Path(corpus).name if corpus else 'sampled from the model'} | {tokens:,} | {free} "
            f"| {after['efficacy']:.1%} | {after['specificity']:.1%} "
            f"| {after['perplexity'] / report.before['perplexity'] - 1:+.1%} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
