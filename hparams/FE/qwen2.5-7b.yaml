alg_name: FE
editor: ../SPaEdit/qwen2.5-7b.yaml
gamma: 0.6
