# Noisy and clean folders whose files match by name.
defaults: [loader, _self_]
_target_: cienv_torch.data.pairs.Pairs
noisy: ???
clean: ???
