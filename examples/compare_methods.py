"""Compare two methods on a few cases. With EasyEdit at hand, add "easyedit:ROME"."""

from pathlib import Path

from easyedit_relation import compare

CASES = Path(__file__).with_name("gpt2_relations.jsonl")

if __name__ == "__main__":
    table = compare(CASES, "openai-community/gpt2", ["relink", "alphaedit+fe"], limit=3)
    print(table.markdown())
