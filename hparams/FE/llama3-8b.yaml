alg_name: FE
editor: ../SPaEdit/llama3-8b.yaml
gamma: 0.6
