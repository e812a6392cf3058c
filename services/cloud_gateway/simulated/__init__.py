"""A cloud whose machines and kubelets are simulated."""
