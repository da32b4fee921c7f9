alg_name: FE
editor: ../SPaEdit/gpt2.yaml
gamma: 0.6
