"""The time and memory of SPaEdit's solve for one layer at Llama-3-8B's widths, on random keys."""

import argparse
import time

import torch

from easyedit_relation import SPaEditHyperParams
from easyedit_relation.data.requests import Request
from easyedit_relation.engine.hardware import best_device
from easyedit_relation.engine.history import KeyHistory
from easyedit_relation.engine.memory import PeakMemory
from easyedit_relation.engine.solve import Spectrum
from easyedit_relation.methods.locate import FRESH_PREFIXES, LayerProblem

HIDDEN, WIDTH, USED_DIRECTIONS = 4096, 14_336, 2000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edits", type=int, nargs="+", default=[100, 2000])
    parser.add_argument("--batch-size", type=int, default=100)
    args = parser.parse_args()

    torch.manual_seed(0)
    torch.set_default_device(best_device())
    spectrum = Spectrum((torch.arange(WIDTH) < USED_DIRECTIONS).float(), torch.eye(WIDTH))
    print("| edits | seconds in all | seconds for the last batch | peak MiB |")
    history, total = KeyHistory(), 0.0
    with PeakMemory() as peak:
        for done in range(0, max(args.edits), size := args.batch_size):
            keys = torch.randn(size, WIDTH) / 10
            probes = keys[:, None] + torch.randn(size, 1 + FRESH_PREFIXES, WIDTH) / 50
            requests = [Request("", "", "", position=done + n) for n in range(size)]
            problem = LayerProblem(
                requests, keys, torch.randn(size, HIDDEN), probes, history, spectrum
            )
            start = time.perf_counter()
            SPaEditHyperParams().solve(problem).dense().sum().item()
            total += (last := time.perf_counter() - start)
            history = history.extended({(done + n,): key for n, key in enumerate(keys)})
            if done + size in args.edits:
                used = torch.cuda.max_memory_allocated() if keys.is_cuda else peak.bytes
                print(
                    f"| {done + size} | {total:.1f} | {last:.1f} | {used / 2**20:.0f} |", flush=True
                )


if __name__ == "__main__":
    main()
