"""The settings that all methods share, and the one way of loading them."""

import sys
from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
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
from . import stock

Self = TypeVar("Self", bound="HyperParams")
Fraction = Annotated[float, Field(ge=0, le=1)]
Layers = Annotated[list[int], Field(min_length=1), AfterValidator(lambda v: sorted(set(v)))]
#: EasyEdit's FT names the weight, where its other editors name the module.
Projection = Annotated[str, AfterValidator(lambda name: name.removesuffix(".weight"))]

#: The settings that choose the statistics of ordinary text.
STATISTICS = frozenset({"mom2_dataset", "mom2_n_samples", "mom2_dtype"})
_FINITE = ConfigDict(allow_inf_nan=False)


@dataclass(kw_only=True)
class HyperParams:
    """A method's settings. A subclass adds its own, and `edit`. docs/hparams.md lists them all."""

    #: The method's name on the command line, and its folder of YAMLs.
    name: ClassVar[str]
    #: Further values of `alg_name` that this class loads.
    aliases: ClassVar[tuple[str, ...]] = ()
    #: Keys of EasyEdit's that are not settings here, each with the type of the values that pass.
    stock_keys: ClassVar[Mapping[str, Any]] = stock.EVERY_METHOD
    #: Inherited settings that this method never reads. They are refused, unless at their default.
    unused: ClassVar[frozenset[str]] = frozenset()
    #: Settings of earlier releases that are gone, each with what to do instead.
    removed: ClassVar[Mapping[str, str]] = {}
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
    use_chat_template: bool | None = None
    undo_damage: bool = True
    seed: NonNegativeInt = 0
    precision: Precision = "auto"
    token_budget: Annotated[int, Field(ge=MIN_TOKEN_BUDGET)] | None = None
    distributed: bool = False
    layers: Layers | None = None
    layer_module_tmp: str | None = None
    rewrite_module_tmp: Projection | None = None
    ln_f_module: str | None = None
    mlp_module_tmp: str | None = None
    lm_head_module: str | None = None
    stats_dir: str | None = None
    mom2_dataset: str | None = None
    mom2_n_samples: PositiveInt | None = None
    mom2_dtype: Literal["float32", "float64", "float16"] = "float32"
    evaluation_type: Literal["LLM-judge", "generate-text"] | None = None
    api_key: str | None = field(default=None, repr=False)

    def __new__(cls: type[Self], **settings: Any) -> Self:
        for name in settings.keys() - cls.setting_names():
            raise cls._unknown(name, cls.setting_names())
        return super().__new__(cls)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, self._validated(name, value))

    def _validated(self, name: str, value: Any) -> Any:
        if name in self.setting_names():
            setting = self.__dataclass_fields__[name]
            value = validated(name, setting.type, value)
            if name in self.unused and value != setting.default:
                raise InputError(f"{name}: {self.alg_name} has no use for this setting")
            return value
        if name in self.stock_keys:
            return validated(name, self.stock_keys[name], value)
        raise self._unknown(name, self.settable())

    @classmethod
    def _unknown(cls, name: str, valid: Collection[str]) -> InputError:
        if step := cls.removed.get(name):
            return InputError(f"{name} is no longer a setting of {cls.name}; {step}")
        return unknown_name("setting", name, valid)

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
        for answer, _ in request.answers:
            prompter.encode(request.prompt, request.subject, answer)
        if request.old_prompt:
            for answer in (request.target, request.replacement or ""):
                prompter.encode(request.old_prompt, request.subject, answer)

    def check_settings(self, network: Network) -> None:
        """Refuse settings that do not fit the model, or each other."""
        network.check_layers("layers", self.layers or [])
        modules = dict(network.model.named_modules())
        if (mlp := self.mlp_module_tmp) and modules.get(mlp.format(0)) is not network.mlp(0):
            raise InputError(f"mlp_module_tmp: {mlp!r} does not hold {network.projection(0)}")
        head = self.lm_head_module
        if head and getattr(modules.get(head), "weight", None) is not network.head.weight:
            raise InputError(f"lm_head_module: {head!r} is not the model's output layer")

    def prepare(self, work: Workspace) -> None:
        """Do the work that all batches share, such as statistics, so that it is timed apart."""

    @classmethod
    def setting_names(cls) -> list[str]:
        return [setting.name for setting in fields(cls)]

    def settable(self) -> list[str]:
        """Every name that can be set."""
        return [*self.setting_names(), *self.stock_keys]

    @classmethod
    def from_hparams(cls: type[Self], hparams_name_or_path: PathLike) -> Self:
        """Load a YAML. If EasyEdit has been imported, this also registers the plugin."""
        path = yaml_path(hparams_name_or_path)
        settings = read_settings(path)
        with naming(path):
            hparams = cls.from_settings(settings, path.parent)
        if imported_hosts():
            easyedit_relation.register()
        return hparams

    @classmethod
    def from_settings(cls: type[Self], settings: dict[str, Any], folder: Path) -> Self:
        known = {name.casefold(): name for name in [*cls.setting_names(), *cls.stock_keys]}
        own = {known.get(key.casefold(), key): value for key, value in settings.items()}
        alg_name = str(own.pop("alg_name", cls.name))
        if alg_name.casefold() not in map(str.casefold, (cls.name, cls.alg_name, *cls.aliases)):
            raise InputError(f"alg_name is {alg_name!r}, but {cls.__name__} loads {cls.alg_name!r}")
        hparams = cls()
        hparams.update(**own)
        return hparams

    def update(self, **settings: Any) -> None:
        """Set all of the settings or, if one is refused, none."""
        if settings.get("alg_name", self.alg_name) != self.alg_name:
            raise InputError(f"alg_name: these are {self.alg_name}'s settings; pick another method")
        for target in (deepcopy(self), self):
            for name, value in settings.items():
                setattr(target, name, value)

    def to_dict(self) -> dict[str, Any]:
        """The settings that the method reads. Reports hold them, so the key to a judge is not."""
        hidden = {*self.unused, "api_key"}
        return {name: value for name, value in asdict(self).items() if name not in hidden}

    def open(
        self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, tracer: Tracer = trace
    ) -> tuple[Network, Prompter]:
        """The engine's view of a model and its tokenizer, under these settings."""
        network = Network(model, tracer, **self.templates())
        self.check_settings(network)
        network.token_budget = self.token_budget or network.token_budget
        if self.distributed:
            network.team = Team.join(network.device)
            # Each process must cut the work in the same places.
            network.token_budget = min(network.team.gather([network.token_budget]))
        return network, self.prompter(tokenizer, network.window)

    def prompter(self, tokenizer: PreTrainedTokenizerBase, window: int) -> Prompter:
        return Prompter(tokenizer, window, self.prompts_are_turns(tokenizer))

    def prompts_are_turns(self, tokenizer: PreTrainedTokenizerBase) -> bool:
        """Whether a request's prompt is the user's turn in a chat, and not text to continue."""
        # A forget set has questions, where a case to edit has the start of a sentence.
        return self.edits_for_chat(tokenizer) if self.unlearns else bool(self.use_chat_template)

    def edits_for_chat(self, tokenizer: PreTrainedTokenizerBase) -> bool:
        """Whether the edits are to hold in chat. Unless told, they are if the model can chat."""
        automatic = self.use_chat_template is None
        return bool(tokenizer.chat_template if automatic else self.use_chat_template)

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


def validated(name: str, annotation: Any, value: Any) -> Any:
    """The value as the annotated type, or an error that names the setting."""
    with naming(name):
        adapter: TypeAdapter[Any] = TypeAdapter(annotation, config=_FINITE)
        return adapter.validate_python(str(value) if isinstance(value, Path) else value)


def is_host(module: str) -> bool:
    """EasyEdit's package goes by any prefix, as in `EasyEdit.easyeditor`."""
    return module.rpartition(".")[2] == "easyeditor"


def imported_hosts() -> list[str]:
    return list(filter(is_host, list(sys.modules)))
