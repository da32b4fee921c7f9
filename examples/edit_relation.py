"""Change one relation in GPT-2, and save the change as a LoRA adapter."""

from easyedit_relation import RelationEditor

editor = RelationEditor("openai-community/gpt2")
report = editor.edit(
    [
        {
            "subject": "Roger Federer",
            "object": "tennis",
            "old_prompt": "Roger Federer plays the sport of",
            "new_prompt": "Roger Federer now commentates on",
            "neighbours": [{"prompt": "Rafael Nadal plays the sport of", "answer": "tennis"}],
        }
    ]
)
print(report)
editor.save("out/federer", overwrite=True)
