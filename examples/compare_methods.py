"""Compare two methods on some of the bundled cases. With EasyEdit at hand, add "easyedit:ROME"."""

from easyedit_relation import compare
from easyedit_relation.data.files import DEMO_CASES

if __name__ == "__main__":
    table = compare(DEMO_CASES, "openai-community/gpt2", ["relink", "alphaedit+fe"], limit=3)
    print(table.markdown())
