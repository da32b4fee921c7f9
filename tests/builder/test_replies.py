"""The builder with a server that cuts, withholds or refuses replies, or that thinks first."""

import json

import pytest

from easyedit_relation import Builder, InputError
from tests.builder.server import KEY, completion

TOWNS = ["Ur", "Kish", "Uruk"]
PROMPTS = {f"{town} trades with" for town in TOWNS}


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture
def build(server, tmp_path):
    def run(towns=TOWNS, **roles):
        facts = tmp_path / "facts.csv"
        facts.write_text("\n".join(["subject,relation,object", *(f"{t},P17,Iraq" for t in towns)]))
        roles |= {"generator": "writer", "generator_url": server.url}
        return Builder(type="new", cache=tmp_path / "cache", **roles).build([facts])

    return run


def prompts(built):
    return {case["new_prompt"] for case in built.cases}


@pytest.mark.parametrize(
    "flawed",
    [completion(None), completion(" "), completion('{"new_prompt": "U', "length"), (200, None)],
)
def test_a_flawed_reply_is_asked_again_and_never_kept(flawed, server, build):
    server.respond = lambda call, text: flawed if "Kish" in text else completion(text)
    (drop,) = build().dropped
    assert drop.subject == "Kish" and len(server.calls) == 2 + 3
    replies = [flawed]
    server.respond = lambda call, text: replies.pop() if replies else completion(text)
    assert prompts(build()) == PROMPTS and len(server.calls) == 5 + 2


@pytest.mark.parametrize("kept", ['""', '"Sure! {\\"new_pro"', '{"version": 1, "re', "", "null"])
def test_a_spoilt_cache_heals(kept, build, tmp_path):
    build()
    for path in (tmp_path / "cache").glob("*.json"):
        path.write_text(kept)
    assert prompts(build()) == PROMPTS


def test_a_whole_reply_without_a_version_is_still_used(server, build, tmp_path):
    build(["Ur"])
    (path,) = (tmp_path / "cache").glob("*.json")
    path.write_text(json.dumps('{"new_prompt": "Ur sells to"}'))
    assert prompts(build(["Ur"])) == {"Ur sells to"} and len(server.calls) == 1


@pytest.mark.parametrize(
    "refusal",
    [
        (400, {"error": f"filtered for {KEY}"}),
        (400, {"error": "max_tokens is too large for this prompt"}),
        (403, {"error": "flagged by moderation"}),
        completion(None, "content_filter"),
        completion(None, refusal="I cannot."),
    ],
)
def test_a_refused_prompt_costs_only_its_case(refusal, server, build):
    server.respond = lambda call, text: refusal if "Kish" in text else completion(text)
    built = build()
    (drop,) = built.dropped
    assert (drop.reason, drop.subject) == ("the generator refuses the prompt", "Kish")
    assert prompts(built) == PROMPTS - {"Kish trades with"} and KEY not in drop.detail


@pytest.mark.parametrize("status", [400, 403, 404])
def test_a_server_that_stops_answering_stops_the_run(status, server, build):
    build(["Ur"])
    server.respond = lambda call, text: (status, {"error": "no credit"})
    with pytest.raises(InputError, match=r"no credit.*run the same command"):
        build(["Ur", *(f"Mill {n}" for n in range(15))])


def test_many_refusals_in_a_row_do_not_stop_a_server_that_answers_others(server, build):
    server.respond = lambda call, text: (400, {}) if "Mill" in text else completion(text)
    towns = [*TOWNS, *(f"Mill {n}" for n in range(15))]
    assert set() < prompts(build(towns)) == prompts(build(towns)) <= PROMPTS


def test_a_reasoning_model_writes_and_verifies(server, build):
    def reason(call, text):
        for name in {"max_tokens", "temperature"} & call.keys():
            return 400, {"error": {"message": f"Unsupported parameter: '{name}'"}}
        thoughts = '<think>No. Or {"new_prompt": "a draft"}?'
        if call["max_completion_tokens"] < 2000:
            return completion(thoughts if "Ur" in text else "", "length")
        return completion(f"{thoughts}</think>{text}")

    server.respond = reason
    assert prompts(build(verifier="judge", verifier_url=server.url)) == PROMPTS
