"""The settings that all methods share, and the one way of loading them."""

import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import AfterValidator, ConfigDict, Field, NonNegativeInt, PositiveInt, TypeAdapter
from transformers import PreTrainedModel, PreTrainedTokenizerBase

import easyedit_relation

from ..data.errors import InputError, unknown_name
from ..data.files import PathLike
from ..data.requests import Request, naming, parse_request
from ..data.settings import read_settings, yaml_path
from ..engine.anatomy import Anatomy, default_layers
from ..engine.answers import Question, ask
from ..engine.hardware import MIN_TOKEN_BUDGET, Precision, best_device
from ..engine.hooks import Tracer, trace
from ..engine.network import Network
from ..engine.prompter import Prompter
from ..engine.statistics import Statistics
from ..engine.team import Team
from ..engine.workspace import Workspace

Self = TypeVar("Self", bound="HyperParams")
Fraction = Annotated[float, Field(ge=0, le=1)]
Layers = Annotated[list[int], Field(min_length=1), AfterValidator(lambda v: sorted(set(v)))]

#: Keys of EasyEdit's YAMLs that have nothing to set here.
_HOST_ONLY = frozenset(
    "attn_module_tmp layer_selection lm_head_module mlp_module_tmp mom2_adjustment "  # noqa: SIM905
    "mom2_update_weight p_loc".split()
)
_FINITE = ConfigDict(allow_inf_nan=False)


@dataclass(kw_only=True)
class HyperParams:
    """A method's settings. A subclass adds its own, and `edit`. docs/hparams.md lists them all."""

    #: The method's name on the command line, and its folder of YAMLs.
    name: ClassVar[str]
    #: Further values of `alg_name` that this class loads, and keys of theirs that set nothing.
    aliases: ClassVar[tuple[str, ...]] = ()
    ignored: ClassVar[frozenset[str]] = frozenset()
    #: Whether the method stops the old prompt from giving the object.
    forgets: ClassVar[bool] = False
    #: Whether it must be told where in the prompt the subject is.
    needs_subject: ClassVar[bool] = True
    #: Whether its requests are to be forgotten, and not learnt.
    unlearns: ClassVar[bool] = False

    alg_name: str = ""
    model_name: str = ""
    device: int | str = field(default_factory=best_device)
    model_parallel: bool = False
    fp16: bool = False
    batch_size: PositiveInt = 100
    max_length: PositiveInt = 40
    use_chat_template: bool = False
    seed: NonNegativeInt = 0
    precision: Precision = "auto"
    token_budget: Annotated[int, Field(ge=MIN_TOKEN_BUDGET)] | None = None
    distributed: bool = False
    layers: Layers | None = None
    layer_module_tmp: str | None = None
    rewrite_module_tmp: str | None = None
    ln_f_module: str | None = None
    stats_dir: str | None = None
    mom2_dataset: str | None = None
    mom2_n_samples: PositiveInt | None = None
    mom2_dtype: Literal["float32", "float64", "float16"] = "float32"

    def __new__(cls: type[Self], **settings: Any) -> Self:
        _check_names(settings, cls.setting_names())
        return super().__new__(cls)

    def __setattr__(self, name: str, value: Any) -> None:
        if setting := self.__dataclass_fields__.get(name):
            value = str(value) if isinstance(value, Path) else value
            annotation: Any = setting.type
            with naming(name):
                value = TypeAdapter(annotation, config=_FINITE).validate_python(value)
        super().__setattr__(name, value)

    def edit(self, work: Workspace, requests: Sequence[Request]) -> None:
        """Write one batch of edits through `work`."""
        raise NotImplementedError

    def failures(self, work: Workspace, requests: Sequence[Request]) -> list[Request]:
        """The requests that the model does not now fulfil, by what it generates."""
        checks = [(r, Question(r.prompt, r.target), True) for r in requests]
        for request in requests:
            if self.forgets and request.old_prompt:
                question = Question(request.old_prompt, request.replacement or request.target)
                checks.append((request, question, bool(request.replacement)))
        replies = ask(work.network, work.prompter, [question for _, question, _ in checks])
        failed = {
            request
            for (request, _, expected), reply in zip(checks, replies, strict=True)
            if reply.says_answer != expected
        }
        return [request for request in requests if request in failed]

    def parse(self, record: Mapping[str, Any] | Request, position: int) -> Request:
        return parse_request(record, position)

    def check(self, prompter: Prompter, request: Request) -> None:
        """Refuse a request that this method cannot make, or that does not fit the window."""
        if self.needs_subject and not request.subject:
            raise InputError(f"subject: {self.name} needs it")
        prompter.encode(request.prompt, request.subject, request.target)
        if request.old_prompt:
            for answer in (request.target, request.replacement or ""):
                prompter.encode(request.old_prompt, request.subject, answer)

    def prepare(self, work: Workspace) -> None:
        """Do the work that all batches share, such as statistics, so that it is timed apart."""

    @classmethod
    def setting_names(cls) -> list[str]:
        return [setting.name for setting in fields(cls)]

    @classmethod
    def from_hparams(cls: type[Self], hparams_name_or_path: PathLike) -> Self:
        """Load a YAML. If EasyEdit has been imported, this also registers the plugin."""
        path = yaml_path(hparams_name_or_path)
        settings = read_settings(path)
        with naming(path):
            hparams = cls.from_settings(settings, path.parent)
        if "easyeditor" in sys.modules:
            easyedit_relation.register()
        return hparams

    @classmethod
    def from_settings(cls: type[Self], settings: dict[str, Any], folder: Path) -> Self:
        known = {name.casefold(): name for name in cls.setting_names()}
        own = {
            known.get(key.casefold(), key): value
            for key, value in settings.items()
            if key.casefold() in known or key.casefold() not in _HOST_ONLY | cls.ignored
        }
        alg_name = str(own.pop("alg_name", cls.name))
        if alg_name.casefold() not in map(str.casefold, (cls.name, cls.alg_name, *cls.aliases)):
            raise InputError(f"alg_name is {alg_name!r}, but {cls.__name__} loads {cls.alg_name!r}")
        return cls(**own)

    def update(self, **settings: Any) -> None:
        _check_names(settings, self.to_dict())
        for name, value in settings.items():
            setattr(self, name, value)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def open(
        self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, tracer: Tracer = trace
    ) -> tuple[Network, Prompter]:
        """The engine's view of a model and its tokenizer, under these settings."""
        network = Network(model, tracer, **self.templates())
        network.check_layers("layers", self.layers or [])
        network.token_budget = self.token_budget or network.token_budget
        if self.distributed:
            network.team = Team.join(network.device)
            # Each process must cut the work in the same places.
            network.token_budget = min(network.team.gather([network.token_budget]))
        return network, Prompter(tokenizer, network.window, self.use_chat_template)

    def templates(self) -> dict[str, str | None]:
        return {field.name: getattr(self, field.name) for field in fields(Anatomy)}

    def layers_of(self, network: Network) -> list[int]:
        return self.layers or default_layers(network.depth)

    def statistics(self, work: Workspace) -> Statistics:
        return Statistics(
            work.network,
            work.prompter,
            work.ledger,
            self.stats_dir,
            self.mom2_dataset,
            self.mom2_n_samples,
            self.mom2_dtype,
            work.host_collector,
        )


def _check_names(given: Collection[str], valid: Collection[str]) -> None:
    for name in given:
        if name not in valid:
            raise unknown_name("setting", name, valid)
