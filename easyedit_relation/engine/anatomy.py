"""Where a model keeps the parts that editing touches."""

from dataclasses import astuple, dataclass, fields, replace

from transformers import PreTrainedModel

from ..data.errors import InputError, unknown_name


@dataclass(frozen=True)
class Anatomy:
    """Module names as EasyEdit's YAMLs give them; "{}" stands for the layer."""

    layer_module_tmp: str
    rewrite_module_tmp: str
    ln_f_module: str


def _layout(blocks: str, projection: str, final_norm: str) -> Anatomy:
    return Anatomy(f"{blocks}.{{}}", f"{blocks}.{{}}.mlp.{projection}", final_norm)


_LLAMA_FAMILY = ("llama", "mistral", "qwen2", "qwen3", "gemma", "gemma2", "gemma3_text", "phi3")
ANATOMIES = {
    "gpt2": _layout("transformer.h", "c_proj", "transformer.ln_f"),
    "gptj": _layout("transformer.h", "fc_out", "transformer.ln_f"),
    "gpt_neox": _layout("gpt_neox.layers", "dense_4h_to_h", "gpt_neox.final_layer_norm"),
    "phi": _layout("model.layers", "fc2", "model.final_layernorm"),
    **dict.fromkeys(_LLAMA_FAMILY, _layout("model.layers", "down_proj", "model.norm")),
}


def anatomy_of(model: PreTrainedModel, **templates: str | None) -> Anatomy:
    """The templates that are given, and the rest from the model's type."""
    given = {name: template for name, template in templates.items() if template}
    names = [field.name for field in fields(Anatomy)]
    if known := ANATOMIES.get(model.config.model_type):
        anatomy = replace(known, **given)
    elif given.keys() == set(names):
        anatomy = Anatomy(**given)
    else:
        raise InputError(
            f"the layout of a {model.config.model_type!r} model is not known; "
            f"give {', '.join(names)} in the YAML"
        )
    modules = dict(model.named_modules())
    for name, template in zip(names, astuple(anatomy), strict=True):
        if template.format(0) not in modules:
            raise unknown_name(f"module in {name}:", template.format(0), modules)
    return anatomy


def default_layers(depth: int) -> list[int]:
    """Up to five layers from a quarter of the depth on, where facts about subjects are read."""
    first = depth // 4
    return list(range(first, first + min(5, max(1, depth // 4))))
