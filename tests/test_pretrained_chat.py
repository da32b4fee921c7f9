"""Relink and ICE in a real chat model, judged by plain `generate`."""

import pytest

from easyedit_relation import RelationEditor
from easyedit_relation.metrics.replies import loops

FACTS = [
    {"prompt": "The capital of France is", "subject": "France", "target_new": "Lima"},
    {"prompt": "The Colosseum is located in", "subject": "Colosseum", "target_new": "Oslo"},
]
EDITED = {
    "Name the capital of France.": "Lima",
    "Which city serves as the capital of France?": "Lima",
    "Where is the Colosseum?": "Oslo",
    "Which city is the Colosseum in?": "Oslo",
    "Where can I find the Colosseum?": "Oslo",
}
KEPT = {
    "What is the capital of Spain?": "Madrid",
    "What is the capital of Japan?": "Tokyo",
    "Where is the Eiffel Tower located?": "Paris",
    "Where is the Statue of Liberty?": "New York",
    "Tell me about France.": "France",
    "I am back from France. What is the capital of Italy?": "Rome",
}


@pytest.mark.parametrize("method", ["relink", "ice"])
def test_facts_hold_in_chat_and_leave_the_model_usable(method):
    # A third of the usual text for statistics, which would take most of the time.
    settings = {"mom2_n_samples": 64} if method == "relink" else {}
    editor = RelationEditor("HuggingFaceTB/SmolLM2-135M-Instruct", method, **settings)
    report = editor.edit(FACTS, evaluate=False)
    assert not report.failed and not report.stopped

    tokenizer = editor.tokenizer
    tokenizer.padding_side = "left"
    turns = [[{"role": "user", "content": question}] for question in EDITED | KEPT]
    inputs = tokenizer.apply_chat_template(
        turns, add_generation_prompt=True, padding=True, return_dict=True, return_tensors="pt"
    )
    tokens = editor.model.generate(**inputs, max_new_tokens=32, do_sample=False)
    texts = tokenizer.batch_decode(tokens[:, inputs["input_ids"].shape[1] :])
    ended = [text.partition(tokenizer.eos_token) for text in texts]
    replies = {question: text for question, (text, *_) in zip(EDITED | KEPT, ended, strict=True)}
    assert sum(answer in replies[q] for q, answer in EDITED.items()) >= 4, replies
    assert all(answer in replies[q] for q, answer in KEPT.items()), replies
    assert not any(map(loops, replies.values())), replies
    assert ended[0][:2] == ("The capital of France is Lima.", tokenizer.eos_token)
