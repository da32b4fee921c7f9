alg_name: FE
editor: ../SPaEdit/gpt-j-6B.yaml
gamma: 0.4
