import os

import numpy as np
import pytest
import torch

from easyedit_relation import InputError, apply_to_model
from easyedit_relation.data.files import PROSE
from easyedit_relation.engine import statistics
from easyedit_relation.engine.ledger import Ledger
from easyedit_relation.engine.moments import collect_moments
from easyedit_relation.engine.network import Network
from easyedit_relation.engine.prompter import Prompter
from tests.tiny import REQUESTS, quick, same_weights, tiny_model, weights_of

MODULE = "transformer.h.1.mlp.c_proj"


@pytest.fixture
def spectrum(tmp_path, tokenizer):
    def of(model, **options):
        model.config._name_or_path = "someone/tiny"
        network = Network(model)
        source = statistics.Statistics(
            network, Prompter(tokenizer, 128), Ledger.of(model), str(tmp_path), **options
        )
        with network.frozen():
            return source.spectra([1])[1]

    return of


def moment_of(model, layer=1):
    """The sum of kk' over 1,000 tokens of a corpus that the package has never seen."""
    tokens = torch.randint(2, 600, (10, 100), generator=torch.Generator().manual_seed(0))
    network = Network(model)
    with network.frozen():
        return collect_moments(network, list(map(tuple, tokens.tolist())), [layer])[0].total.numpy()


def values_of(total):
    return torch.linalg.eigvalsh(torch.from_numpy(total) / 1000).flip(0)


def host_file(folder, total, model="tiny"):
    path = folder / f"{model}/wikipedia_stats/{MODULE}_float32_mom2_100000.npz"
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, **{"mom2.mom2": total, "mom2.count": 1000, "sample_size": 100_000})
    return path


def test_streamed_moments_equal_one_plain_sum(model):
    passages = [tuple(torch.randint(2, 9, (n,)).tolist()) for n in (30, 5, 30, 64, 1)]
    network, keys = Network(model), []
    network.token_budget = 20
    with network.frozen():
        _, moment = collect_moments(network, passages, [0, 1])
        model.get_submodule(MODULE).register_forward_hook(lambda _, x, y: keys.append(x[0][0]))
        for passage in passages:
            model(torch.tensor([passage]))
    keys = torch.cat(keys)
    torch.testing.assert_close(moment.mean(), keys.T @ keys / 130, atol=1e-4, rtol=1e-4)


def test_statistics_are_filed_under_their_true_name_and_computed_once(
    spectrum, tmp_path, monkeypatch
):
    first = spectrum(tiny_model())
    assert (tmp_path / f"tiny/self-sampled_stats/{MODULE}_float32_mom2_8.npz").exists()
    monkeypatch.delattr(statistics, "collect_moments")
    monkeypatch.delattr(torch.linalg, "eigh")
    assert torch.equal(spectrum(tiny_model()).vectors, first.vectors)


def test_a_corpus_called_wikipedia_is_not_filed_as_the_hosts(spectrum, model, tmp_path):
    (tmp_path / "wikipedia.txt").write_text(PROSE.read_text())
    spectrum(model, dataset=str(tmp_path / "wikipedia.txt"))
    (folder,) = (tmp_path / "tiny").iterdir()
    assert folder.name.startswith("wikipedia-")


def test_the_hosts_own_file_comes_first(spectrum, model, tmp_path):
    host_file(tmp_path, total := moment_of(model))
    torch.testing.assert_close(spectrum(model).values, values_of(total))


@pytest.mark.parametrize(("seed", "layer"), [(1, 1), (0, 2)])
def test_the_hosts_file_of_another_model_or_layer_is_passed_over(
    seed, layer, spectrum, tmp_path, caplog
):
    own = spectrum(tiny_model())
    path = host_file(tmp_path, moment_of(tiny_model(seed=seed), layer))
    assert torch.equal(spectrum(tiny_model()).values, own.values)
    assert f"Passing over {path}" in caplog.text


def test_the_host_collects_beside_another_models_file(spectrum, model, tmp_path):
    theirs = host_file(tmp_path, moment_of(tiny_model(seed=1)))
    before, total = theirs.read_bytes(), moment_of(model)

    def collect(module, folder, dataset, size):
        host_file(folder, total, model.config._name_or_path)

    found = spectrum(model, dataset="wikipedia", host_collector=collect)
    torch.testing.assert_close(found.values, values_of(total))
    assert torch.equal(spectrum(tiny_model()).values, found.values)
    assert theirs.read_bytes() == before


def test_a_decomposition_is_of_the_file_that_it_lies_beside(spectrum, tmp_path):
    path = host_file(tmp_path, total := moment_of(tiny_model()))
    spectrum(tiny_model())
    # An archive, or a copy that keeps times, gives files of one size and one time.
    time = path.stat().st_mtime_ns
    os.utime(host_file(tmp_path, 2 * total), ns=(time, time))
    torch.testing.assert_close(spectrum(tiny_model()).values, values_of(2 * total))


def test_another_models_cached_tensors_are_made_again(tokenizer, tmp_path):
    def edited(seed, folder):
        model, hparams = tiny_model(seed=seed), quick("relink", stats_dir=tmp_path / folder)
        return apply_to_model(model, tokenizer, REQUESTS[:1], hparams)[0]

    expected, _ = weights_of(edited(0, "own")), edited(1, "other")
    (own,), (other,) = (list((tmp_path / n / "by-fingerprint").iterdir()) for n in ("own", "other"))
    swapped = [path.replace(own / path.name) for path in other.glob("*.safetensors")]
    assert swapped and same_weights(edited(0, "own"), expected)


@pytest.mark.parametrize("damaged", ['["The riv', "[]", '{"a": 1}'])
def test_damaged_passages_are_sampled_again(damaged, spectrum, tmp_path):
    whole = spectrum(tiny_model())
    (passages,), (moment,) = tmp_path.rglob("passages-*.json"), tmp_path.rglob("*.npz")
    passages.write_text(damaged)
    moment.unlink()
    torch.testing.assert_close(spectrum(tiny_model()).values, whole.values)


def test_a_file_of_another_width_is_refused(spectrum, model, tmp_path):
    host_file(tmp_path, np.eye(48, dtype=np.float32))
    with pytest.raises(InputError, match=r"shape \(48, 48\)"):
        spectrum(model)


def test_a_truncated_file_is_recomputed_if_ours_and_refused_if_not(spectrum, tmp_path):
    whole = spectrum(tiny_model())
    (ours,) = tmp_path.rglob("*.npz")
    ours.write_bytes(ours.read_bytes()[:500])
    torch.testing.assert_close(spectrum(tiny_model()).values, whole.values)
    host_file(tmp_path, np.eye(64)).write_bytes(b"PK\x03\x04")
    with pytest.raises(InputError, match="truncated"):
        spectrum(tiny_model())


def test_two_models_of_one_name_keep_their_own_statistics(spectrum):
    first, second = spectrum(tiny_model(seed=0)), spectrum(tiny_model(seed=1))
    assert not torch.allclose(first.values, second.values)
    assert torch.equal(spectrum(tiny_model(seed=0)).values, first.values)


def test_statistics_describe_the_unedited_model(spectrum, model, tokenizer, tmp_path):
    apply_to_model(model, tokenizer, REQUESTS, quick("alphaedit", layers=[0]))
    edited = spectrum(model)
    for path in tmp_path.rglob("*.npz"):
        path.unlink()
    torch.testing.assert_close(spectrum(tiny_model()).values, edited.values)


def test_too_few_tokens_are_refused(model, tokenizer, tmp_path):
    (tmp_path / "short.txt").write_text("A river.")
    before, hparams = weights_of(model), quick("spaedit", mom2_dataset=tmp_path / "short.txt")
    with pytest.raises(InputError, match="fewer than the MLP's width of 64"):
        apply_to_model(model, tokenizer, REQUESTS, hparams)
    assert same_weights(model, before)


def test_a_very_long_document_costs_only_the_tokens_that_are_wanted(spectrum, tmp_path):
    (tmp_path / "long.txt").write_text("The river is long. " * 500_000)
    spectrum(tiny_model(max_position_embeddings=131_072), dataset=str(tmp_path / "long.txt"))
    (path,) = tmp_path.rglob("*.npz")
    assert np.load(path)["mom2.count"] == 8 * 64
