alg_name: FE
editor: ../SPaEdit/mistral-7b.yaml
gamma: 0.6
