alg_name: FE
editor: ../SPaEdit/gpt2-medium.yaml
gamma: 0.6
