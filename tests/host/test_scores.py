"""What the host's evaluator says of our edits, however their prompts are written."""

import pytest
import torch

from easyedit_relation import InputError, last_batch, load_hparams, register
from easyedit_relation.host.access import need
from tests.tiny import quick, same_weights, tiny_model, tiny_tokenizer, weights_of

CALLS = ["edit", "batch_edit", "edit_requests", "generate_edit"]
#: Prompt, subject and target.
STYLES = {
    "plain": ("Brill is in", "Brill", "Peru"),
    "Chinese": ("北京位于", "北京", "法国"),
    "Japanese": ("東京は", "東京", "パリ"),
    "ends in a space": ("Brill is in ", "Brill", "Peru"),
    "ends in a newline": ("Where is Brill?\n", "Brill", "Peru"),
    "placeholder": ("{} is in", "Brill", "Peru"),
    "spaced target": ("Brill is in", "Brill", " Peru"),
}
#: Settings under which a tiny random model learns a target.
TRAINING = {"lr": 0.03, "norm_constraint": False, "num_steps": 150, "stop_loss": 1.5}
LOCATING = {"fact_token": "last", "layers": [2], "v_num_grad_steps": 60, "clamp_norm_factor": 50}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """By whether the tokenizer opens with BOS."""
    found = {}
    for bos, name in ((False, "tiny"), (True, "tiny-llama")):
        found[bos] = tmp_path_factory.mktemp("scores") / name
        tiny_model("llama", initializer_range=0.3).save_pretrained(found[bos])
        tiny_tokenizer(bos).save_pretrained(found[bos])
    return found


@pytest.fixture
def editor_of(easyeditor, folders):
    def make(method="ft-m", bos=False, **settings):
        register()
        settings = {"model_name": str(folders[bos]), "use_chat_template": False, **settings}
        return easyeditor.BaseEditor.from_hparams(quick(method, **settings))

    return make


def scores(editor, name, prompt, subject, target, **options):
    """Each probe repeats the prompt, so all of them should score as it does."""
    probe = {"prompt": prompt, "ground_truth": target}
    options |= {"verbose": False, "sequential_edit": True}
    if name == "edit_requests":
        request = {"prompt": prompt, "subject": subject, "target_new": target}
        request |= {"rephrase_prompt": prompt, "portability": {"por_hop": probe}}
        request |= {"locality": {"loc_hop": probe}, "ground_truth": None}
        return editor.edit_requests([request], **options)[0][0]
    column = {key: [value] for key, value in probe.items()}
    options |= {"portability_inputs": {"por_hop": column}, "locality_inputs": {"loc_hop": column}}
    call = getattr(editor, name)
    return call([prompt], [target], subject=[subject], rephrase_prompts=[prompt], **options)[0][0]


def accuracies(phase):
    return [*phase["rewrite_acc"], *phase["rephrase_acc"], *phase["portability"]["por_hop_acc"]]


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("style", STYLES)
def test_an_edit_that_took_scores_one(editor_of, style, name):
    editor, target = editor_of(**TRAINING), STYLES[style][2].strip()
    metric = scores(editor, name, *STYLES[style])
    assert accuracies(metric["post"]) == [1, 1, 1] and max(accuracies(metric["pre"])) < 1
    (likeliest,) = metric["post"]["locality"]["loc_hop_output"]
    assert editor.tok.decode(likeliest).strip() == target
    if name == "generate_edit":
        post = metric["post"]
        replies = [post["rewrite_ans"], post["rephrase_ans"]]
        replies += [*post["portability_ans"], *post["locality_ans"]]
        assert [reply.lstrip()[: len(target)] for reply in replies] == [target] * 4


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(("bos", "chat"), [(True, False), (False, True), (True, True)])
def test_so_it_does_with_bos_and_in_chat(editor_of, bos, chat, name):
    editor = editor_of(bos=bos, use_chat_template=chat, **TRAINING)
    assert accuracies(scores(editor, name, *STYLES["plain"])["post"]) == [1, 1, 1]


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("ice", TRAINING),
        ("ft-m+fe", TRAINING),
        ("rome", {**LOCATING, "context_prefixes": []}),
        ("memit", {**LOCATING, "context_prefixes": [], "mom2_update_weight": 0.01}),
    ],
)
def test_so_it_does_by_other_methods(editor_of, method, settings):
    editor = editor_of(method, **settings)
    assert accuracies(scores(editor, "edit", "{} is in ", "Brill", "a")["post"]) == [1, 1, 1]


@pytest.mark.parametrize("style", ["Chinese", "ends in a space"])
def test_so_it_does_where_the_hosts_editor_adds_its_space(editor_of, style):
    editor = editor_of("easyedit:FT", lr=0.03, num_steps=150)
    assert accuracies(scores(editor, "edit", *STYLES[style])["post"]) == [1, 1, 1]


@pytest.mark.parametrize("style", STYLES)
def test_an_edit_that_did_not_take_scores_less(editor_of, style):
    editor = editor_of(lr=1e-9)
    metric = scores(editor, "edit", *STYLES[style])
    assert last_batch(editor.model).failed == [1] and max(accuracies(metric["post"])) < 1
    assert metric["post"]["locality"]["loc_hop_acc"] == [1]


@pytest.mark.parametrize("bos", [False, True])
@pytest.mark.parametrize("eval_metric", ["token em", "ppl"])
@pytest.mark.parametrize("name", ["edit", "batch_edit"])
def test_ordinary_prompts_score_as_without_the_plugin(editor_of, name, eval_metric, bos):
    editor = editor_of(bos=bos, **TRAINING | {"num_steps": 6})
    fact = ("Brill is in", "Brill", "the hills of New South Wales")
    metric = scores(editor, name, *fact, eval_metric=eval_metric)
    arguments = (editor.model, "tiny", editor.hparams, editor.tok, metric["requested_rewrite"])
    with torch.no_grad():
        own = need("evaluate:compute_edit_quality")(*arguments, "cpu", eval_metric=eval_metric)
    key = "rewrite_ppl" if eval_metric == "ppl" else "rewrite_acc"
    assert metric["post"][key] == pytest.approx(own[key], rel=1e-4)
    assert 0 < own["portability"]["por_hop_acc"][0] < 1
    assert metric["post"]["portability"] == own["portability"]
    assert metric["post"]["locality"]["loc_hop_output"] == own["locality"]["loc_hop_output"]


@pytest.mark.parametrize("chat", [False, True])
@pytest.mark.parametrize("kind", ["generate-text", "LLM-judge"])
def test_a_yaml_picks_the_kind_of_evaluation(easyeditor, folders, tmp_path, kind, chat):
    settings = {**TRAINING, "evaluation_type": kind, "use_chat_template": chat}
    settings |= {"alg_name": "FT-M", "model_name": folders[False], "device": "cpu"}
    (tmp_path / "ft.yaml").write_text("".join(f"{k}: {v}\n" for k, v in settings.items()))
    editor = easyeditor.BaseEditor.from_hparams(load_hparams(tmp_path / "ft.yaml"))
    metric = scores(editor, "edit", "{} is in", "Brill", "Peru.")
    assert [text.strip() for text in metric["post"]["rewrite_gen_content"]] == ["Peru"]
    # Without an api_key, the host's judge is an exact match.
    found = [metric[phase].get("rewrite_acc") for phase in ("pre", "post")]
    assert found == ([[0], [1]] if kind == "LLM-judge" else [None, None])


def test_generate_edit_needs_no_probes_and_restores(editor_of):
    editor = editor_of(**TRAINING)
    before = weights_of(editor.model)
    (metric,), *_ = editor.generate_edit(
        "Brill is in", "Peru", subject="Brill", old_prompt="Brill was in"
    )
    assert metric["post"]["rewrite_ans"].startswith(" Peru") and "retention" in metric["post"]
    assert same_weights(editor.model, before)


def test_a_probe_that_cannot_be_scored_stops_the_call_before_the_first_edit(editor_of):
    editor = editor_of(batch_size=1)
    before = weights_of(editor.model)
    with pytest.raises(InputError, match=r"record 2: a probe: .* window"):
        editor.batch_edit(
            ["Ur is in", "Brill is in"],
            ["Peru", "Peru"],
            rephrase_prompts=["Ur lies in", "so " * 200],
            sequential_edit=True,
        )
    assert same_weights(editor.model, before)
