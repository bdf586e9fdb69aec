# Scenes mixed on the fly. Each source is a folder or a manifest; `root` may hold them all.
defaults: [loader, _self_]
_target_: cienv_torch.data.scenes.Scenes
root: null
speech: null
noise: null
rir: null
generated_speech: false
shares: {speech: 0.05, speech_noise: 0.54, speech_reverb: 0.06, speech_noise_reverb: 0.17, noise: 0.13, music: 0.05}
snr_db: [-7.0, 12.0]
simulated_rooms: 1000
warning_share: 0.08
alarm_names: [] # Parts of file names that mark noise as a sound to keep.
