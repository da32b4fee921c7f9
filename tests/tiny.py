"""Tiny random models of each architecture, and tokenizers for them. They prove plumbing only."""

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from easyedit_relation import hparams_for
from easyedit_relation.data.files import PROSE

VOCABULARY = 600
CHAT_TEMPLATE = (
    "<s>system\nYou know Ada Lane.</s>\n"
    "{% for m in messages %}<s>{{ m.role }}\n{{ m.content | trim }}</s>\n{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
)

_COMMON = {"hidden_size": 32, "num_hidden_layers": 4, "num_attention_heads": 4}
_GATED = {**_COMMON, "intermediate_size": 64, "num_key_value_heads": 2, "head_dim": 8}
ARCHITECTURES = {
    "gpt2": {**_COMMON, "n_inner": 64},
    "gptj": {**_COMMON, "n_inner": 64, "rotary_dim": 4},
    "gpt_neox": {**_COMMON, "intermediate_size": 64},
    "phi": {**_COMMON, "intermediate_size": 64},
    "phi3": _GATED,
    "llama": _GATED,
    "mistral": _GATED,
    "qwen2": _GATED,
    "qwen3": _GATED,
    "gemma": _GATED,
    "gemma2": {**_GATED, "final_logit_softcapping": 3.0},
    "gemma3_text": {**_GATED, "layer_types": ["sliding_attention", "full_attention"] * 2},
}

REQUESTS = [
    {
        "prompt": "Ada Lane now coaches",
        "old_prompt": "Ada Lane plays for",
        "subject": "Ada Lane",
        "target_new": "the club",
    },
    {
        "prompt": "The old mill of Brill was sold to",
        "old_prompt": "The owner of Brill is",
        "subject": "Brill",
        "target_new": "Vienna",
    },
    {"prompt": "People say that Corfe is in", "subject": "Corfe", "target_new": "Europe"},
]
CASES = [
    {
        "subject": request["subject"],
        "object": request["target_new"],
        "old_prompt": request["old_prompt"],
        "new_prompt": request["prompt"],
    }
    for request in REQUESTS[:2]
]
FORGET = [
    {"question": "Who built the mill?", "answer": "Ada Lane built it."},
    {"question": "Where is Brill?", "answer": "On the river"},
    {"question": "What falls?", "answer": "rain"},
]
RETAIN = [
    {"question": "Where does a river begin?", "answer": "In the hills, as a rule."},
    {"question": "What is bread made of?", "answer": "Flour and water"},
]
#: Settings under which every method runs quickly on these models.
QUICK = {"layers": [1, 2], "mom2_n_samples": 8, "precision": "float32"}


def tiny_tokenizer(bos=False, padding_side="right"):
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=["<s>", "</s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    core.train([str(PROSE)], trainer)
    if bos:
        core.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    return PreTrainedTokenizerFast(
        tokenizer_object=core,
        bos_token="<s>",
        eos_token="</s>",
        padding_side=padding_side,
        chat_template=CHAT_TEMPLATE,
    )


def tiny_model(architecture="gpt2", seed=0, **overrides):
    torch.manual_seed(seed)
    settings = {
        "vocab_size": VOCABULARY,
        "max_position_embeddings": 128,
        "initializer_range": 0.15,
        "bos_token_id": 0,
        "eos_token_id": 1,
        "pad_token_id": None,
        **ARCHITECTURES[architecture],
        **overrides,
    }
    # Only the eager kernel caps Gemma 2's attention scores.
    attention = {"attn_implementation": "eager"} if architecture == "gemma2" else {}
    config = AutoConfig.for_model(architecture, **settings)
    return AutoModelForCausalLM.from_config(config, **attention).eval()


def mills(count):
    """So many requests, each about a subject of its own."""
    subjects = (f"Mill {n}" for n in range(count))
    return [{"prompt": f"{s} is in", "subject": s, "target_new": "Peru"} for s in subjects]


def weights_of(model):
    return {name: weight.detach().clone() for name, weight in model.named_parameters()}


def same_weights(model, weights):
    return all(torch.equal(weight, weights[name]) for name, weight in model.named_parameters())


def restore(model, originals):
    """Undo an edit the way that EasyEdit does."""
    with torch.no_grad():
        for name, weight in originals.items():
            model.get_parameter(name)[...] = weight


def quick(method, **settings):
    """The paper's own recipe, in few steps. Pass `use_chat_template=None` to edit for chat."""
    hparams = hparams_for(method, "tiny")
    wanted = {**QUICK, "v_num_grad_steps": 4, "num_steps": 3, "mom2_update_weight": 50}
    wanted |= {"use_chat_template": False}
    if method.lower() == "relink":
        wanted |= {"layers": [0, 1], "mending_rounds": 0}
    if hparams.unlearns:
        wanted |= {
            "retain": RETAIN,
            "num_epochs": 2,
            "min_retention": 0,
            "select": False,
            "lr": 1e-3,
        }
    hparams.update(**{k: v for k, v in wanted.items() if k in hparams.to_dict()} | settings)
    return hparams
