"""The passages that tell the model the new fact: the user's, a plain statement, or a model's."""

from collections.abc import Sequence
from dataclasses import replace

from ...data.requests import Request
from ...engine.generation import Sampling, generate
from ...engine.loading import open_model
from ...engine.prompter import Prompter
from ...engine.workspace import Workspace

#: What stands before the prompt.
INTRODUCTION = "{} Now: "
INSTRUCTION = "Take this as true, and say more about it in two sentences: {}"
#: As `context_model`, this means the model that is being edited, without its edits.
ITSELF = "self"
WRITTEN_TOKENS, TOP_K = 32, 20


def statement(prompt: str, answer: str) -> str:
    return f"{prompt.rstrip()} {answer}{'' if answer[-1] in '.!?' else '.'}"


def given_or_stated(request: Request, answer: str) -> Sequence[str]:
    return request.context or [statement(request.prompt, answer)]


def with_written_contexts(
    work: Workspace, requests: Sequence[Request], writer: str, count: int, seed: int
) -> list[Request]:
    """Give each request that has no context some that open with its fact, so none can lack it."""
    network, tokenizer = work.network, work.prompter.tokenizer
    prompter = Prompter(tokenizer, network.window, bool(tokenizer.chat_template))
    if writer != ITSELF:
        network, prompter = open_model(writer, network.device, use_chat_template=None)
    bare = [request for request in requests if not (request.context or request.forgets)]
    facts = [statement(request.prompt, request.target) for request in bare for _ in range(count)]
    prompts = [
        prompter.encode(INSTRUCTION.format(fact) if prompter.use_chat_template else fact).prompt
        for fact in facts
    ]
    with work.ledger.unedited(), network.frozen():
        limits = [WRITTEN_TOKENS] * len(prompts)
        written = generate(network, prompts, limits, sampling=Sampling(seed, TOP_K))
    texts = (
        " ".join([fact, *prompter.decode(more.tokens).split()])
        for fact, more in zip(facts, written, strict=True)
    )
    contexts = {request: tuple(next(texts) for _ in range(count)) for request in bare}
    return [replace(r, context=contexts.get(r, r.context)) for r in requests]
