"""Finding or making the statistics of the unedited model, in a cache shared with EasyEdit."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from ..data.errors import InputError
from ..data.files import PROSE, user_cache
from ..data.scratch import replacing
from .corpus import SAMPLED, Corpus, open_corpus
from .hooks import swapped
from .ledger import Ledger
from .moment_fit import SAMPLE_PASSAGES, fit_of
from .moments import (
    FORMAT_VERSION,
    collect_moments,
    keys_of,
    load_moment,
    moment_checksum,
    save_moment,
    stored_fingerprint,
)
from .network import Network
from .prompter import Prompter
from .solve import Spectrum
from .tensor_files import load_tensors

log = logging.getLogger(__name__)

HOST_STATS_DIR = Path("data/stats")
HOST_DATASETS = ("wikipedia", "wikitext", "wikitext2")
HOST_SAMPLE_SIZE = 100_000

#: Has EasyEdit fill in a file: (module name, folder, dataset, sample size).
HostCollector = Callable[[str, Path, str, int], None]


@dataclass(frozen=True)
class Shelf:
    """The files of one model and one corpus, named as EasyEdit names them."""

    stats_dir: Path
    model: str
    dataset: str
    size: int
    dtype: str = "float32"

    def path(self, module: str) -> Path:
        folder = self.stats_dir / self.model / f"{self.dataset}_stats"
        return folder / f"{module}_{self.dtype}_mom2_{self.size}.npz"

    def set_apart(self, fingerprint: str) -> "Shelf":
        """Where a model goes if another of its name came first. That one keeps its files."""
        return replace(self, model=f"{self.model}-{fingerprint}")


@dataclass
class Statistics:
    network: Network
    prompter: Prompter
    ledger: Ledger
    stats_dir: str | None = None
    #: The name of cached statistics, a text file or a Hugging Face dataset.
    dataset: str | None = None
    size: int | None = None
    dtype: str = "float32"
    host_collector: HostCollector | None = None

    def spectra(self, layers: Sequence[int]) -> dict[int, Spectrum]:
        settings = (self.stats_dir, self.dataset, self.size, self.dtype)
        known = self.ledger.constants.setdefault(("spectra", *settings), {})
        if missing := [layer for layer in layers if layer not in known]:
            shelf = self.ledger.constants["shelf"] = self.shelf(missing)
            for layer in missing:
                known[layer] = self._spectrum(shelf.path(self.network.projection(layer)))
        return {layer: known[layer] for layer in layers}

    def moment(self, layer: int) -> Tensor:
        """The mean of kk' over the corpus."""
        shelf = self.ledger.constants["shelf"] = self.shelf([layer])
        return load_moment(shelf.path(self.network.projection(layer)), self.network.key_size).mean()

    def shelf(self, layers: Sequence[int]) -> Shelf:
        """A shelf that holds these layers, filled now if there is none."""
        for shelf in self._named_shelves():
            if all(self._fits(shelf, layer) for layer in layers):
                return shelf
        with self.ledger.unedited():
            if self.host_collector and self.dataset in HOST_DATASETS:
                return self._fill_by_host(self.host_collector, layers)
            return self._fill(self._corpus(), layers)

    def sampled_text(self) -> Corpus:
        """Passages that the unedited model wrote, whichever corpus the statistics are from."""
        sample = partial(open_corpus, self.network, self.prompter, None, samples=self.own_folder)
        usual = sample(None)
        is_smaller = self.dataset in (None, SAMPLED) and self.size and self.size < usual.size
        return sample(self.size) if is_smaller else usual

    @property
    def own_folder(self) -> Path:
        """Where anything else that is worked out from the unedited model may be cached."""
        return self._home / "by-fingerprint" / self.ledger.fingerprint

    @property
    def _home(self) -> Path:
        return Path(self.stats_dir).expanduser() if self.stats_dir else user_cache() / "stats"

    @property
    def _model_name(self) -> str:
        return Path(self.network.model.config._name_or_path).name or self.ledger.fingerprint

    def _named_shelves(self) -> Iterator[Shelf]:
        """Where statistics that the user already has would be."""
        for folder in [self._home] if self.stats_dir else [HOST_STATS_DIR, self._home]:
            yield self._named_shelf(folder)
        yield self._named_shelf(self._home).set_apart(self.ledger.fingerprint)

    def _named_shelf(self, folder: Path) -> Shelf:
        dataset, size = self.dataset or HOST_DATASETS[0], self.size or HOST_SAMPLE_SIZE
        return Shelf(folder, self._model_name, dataset, size, self.dtype)

    def _fits(self, shelf: Shelf, layer: int) -> bool:
        path = shelf.path(self.network.projection(layer))
        fingerprint = stored_fingerprint(path)
        if fingerprint is None and path.exists() and self.dataset != SAMPLED:
            raise InputError(f"{path}: damaged or truncated statistics; delete the file")
        if fingerprint is None:
            return False
        key, verdicts = (path, moment_checksum(path)), self.ledger.constants.setdefault("fits", {})
        if key not in verdicts:
            verdicts[key] = (
                fingerprint == self.ledger.fingerprint
                if fingerprint
                else self._fits_own_keys(path, layer)
            )
            if not verdicts[key]:
                log.warning("Passing over %s: these statistics do not fit this model", path)
        return verdicts[key]

    def _fits_own_keys(self, path: Path, layer: int) -> bool:
        """EasyEdit's files say which model they are from only by their folder's name."""
        network, moment = self.network, load_moment(path, self.network.key_size)
        prose = open_corpus(network, self.prompter, str(PROSE), SAMPLE_PASSAGES, self.own_folder)
        with self.ledger.unedited():
            (keys,) = keys_of(network, prose.passages(), [layer])
        fit = fit_of(moment, self._spectrum(path), keys.float().cpu())
        return fit.is_good(of_prose=self.dataset in (None, *HOST_DATASETS))

    def _corpus(self) -> Corpus:
        source, size = self.dataset, self.size
        if source in HOST_DATASETS:
            log.warning("No cached %r statistics; using text sampled from the model", source)
            source = size = None
        source = None if source == SAMPLED else source
        return open_corpus(self.network, self.prompter, source, size, self.own_folder)

    def _fill_by_host(self, collect: HostCollector, layers: Sequence[int]) -> Shelf:
        shelf, projection = self._named_shelf(self._home), self.network.projection
        if any(shelf.path(projection(n)).exists() and not self._fits(shelf, n) for n in layers):
            shelf = shelf.set_apart(self.ledger.fingerprint)
        # The host names the folder after the model.
        with swapped(self.network.model.config, "_name_or_path", shelf.model):
            for layer in layers:
                collect(projection(layer), shelf.stats_dir, shelf.dataset, shelf.size)
        return shelf

    def _fill(self, corpus: Corpus, layers: Sequence[int]) -> Shelf:
        fingerprint, projection = self.ledger.fingerprint, self.network.projection
        shelf = Shelf(self._home, self._model_name, corpus.name, corpus.size)
        others = shelf.path("").parent.glob("*.npz")
        if any(stored_fingerprint(path) not in (None, fingerprint) for path in others):
            shelf = shelf.set_apart(fingerprint)

        paths = {layer: shelf.path(projection(layer)) for layer in layers}
        if missing := [n for n, path in paths.items() if stored_fingerprint(path) != fingerprint]:
            log.info("Collecting %s statistics, once, into %s", corpus.name, shelf.path("").parent)
            moments = collect_moments(self.network, corpus.passages(), missing)
            for layer, moment in zip(missing, moments, strict=True):
                save_moment(paths[layer], moment, corpus.size, fingerprint)
        return shelf

    def _spectrum(self, path: Path) -> Spectrum:
        """The decomposition of a moment, cached beside it until that file changes."""
        width = self.network.key_size

        def decompose() -> dict[str, Tensor]:
            moment = load_moment(path, width).mean()
            return vars(Spectrum.of(moment.to(self.network.device)))

        cache, source = path.with_suffix(".eigh.safetensors"), f"{width} {moment_checksum(path)}"
        owner = stored_fingerprint(path) or ""
        return Spectrum(**cached_tensors(cache, source, decompose, fingerprint=owner))


def cached_tensors(
    path: Path, source: str, compute: Callable[[], dict[str, Tensor]], *, fingerprint: str
) -> dict[str, Tensor]:
    """The tensors at `path` if they are from the same `source` and model, or else new ones."""
    stamp = {"format_version": str(FORMAT_VERSION), "source": source, "model": fingerprint}
    with suppress(OSError, SafetensorError), safe_open(path, "pt") as stored:
        if stored.metadata() == stamp:
            return load_tensors(path)
    tensors = {name: tensor.cpu().contiguous() for name, tensor in compute().items()}
    # A shared folder of statistics may be read-only.
    with suppress(OSError, SafetensorError), replacing(path) as scratch:
        save_file(tensors, scratch, stamp)
    return tensors
