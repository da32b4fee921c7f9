alg_name: FE
editor: ../SPaEdit/gpt2-xl.yaml
gamma: 0.6
