# Noise in classes: one folder a class, or a manifest with labels. Speech and heads are optional.
defaults: [loader, _self_]
_target_: cienv_torch.data.classes.Classes
root: null
noise: null
speech: null
hrtf: null
classes: null # All that there are.
snr_db: [-5.0, 15.0]
head_share: 0.5
epoch_scenes: 800
