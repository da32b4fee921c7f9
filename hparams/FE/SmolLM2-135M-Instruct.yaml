alg_name: FE
editor: ../SPaEdit/SmolLM2-135M-Instruct.yaml
gamma: 0.6
