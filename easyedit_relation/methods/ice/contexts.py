"""The passages that tell the model the new fact: the user's, a plain statement, or a model's."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ...data.requests import Request
from ...engine.generation import Sampling, generate
from ...engine.loading import open_model
from ...engine.prompter import Prompter
from ...engine.tree import Tokens
from ...engine.workspace import Workspace
from ..chat_wording import sentence
from ..prefixes import fits

#: What stands before the prompt.
INTRODUCTION = "{} Now: "
INSTRUCTION = "Take this as true, and say more about it in two sentences: {}"
#: As `context_model`, this means the model that is being edited, without its edits.
ITSELF = "self"
WRITTEN_TOKENS, TOP_K = 32, 20


def in_context(prompter: Prompter, request: Request, answer: str, spare: int) -> list[Tokens]:
    """The prompt after each context, with room in the window for `spare` tokens past the answer."""
    contexts = request.context or [sentence(request.prompt, answer)]
    return [
        prompter.encode(request.prompt, "", answer, INTRODUCTION.format(context), spare).prompt
        for context in contexts
    ]


def with_written_contexts(
    work: Workspace, requests: Sequence[Request], writer: str, count: int, seed: int, spare: int
) -> list[Request]:
    """Give each request that has no context some that open with its fact, so none can lack it.

    Where the window has no room for them, the request keeps the plain statement of its fact.
    """
    network, tokenizer = work.network, work.prompter.tokenizer
    prompter = Prompter(tokenizer, network.window, bool(tokenizer.chat_template))
    if writer != ITSELF:
        network, prompter = open_model(writer, network.device, use_chat_template=None)
    instruction = INSTRUCTION if prompter.use_chat_template else "{}"
    facts = {r: sentence(r.prompt, r.target) for r in requests if not (r.context or r.forgets)}
    asked = [
        request
        for request, fact in facts.items()
        if fits(prompter, instruction.format(fact), "")
        for _ in range(count)
    ]
    prompts = [prompter.encode(instruction.format(facts[request])).prompt for request in asked]
    with work.ledger.unedited(), network.frozen():
        limits = [WRITTEN_TOKENS] * len(prompts)
        written = generate(network, prompts, limits, sampling=Sampling(seed, TOP_K))
    contexts = defaultdict(list)
    for request, more in zip(asked, written, strict=True):
        text = " ".join([facts[request], *prompter.decode(more.tokens).split()])
        if fits(work.prompter, request.prompt, request.target, INTRODUCTION.format(text), spare):
            contexts[request].append(text)
    return [replace(r, context=tuple(contexts.get(r, r.context))) for r in requests]
