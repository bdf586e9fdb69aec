# Scenes mixed on the fly. Each source is a folder or a manifest; `root` may hold them all.
defaults: [loader, _self_]
_target_: cienv_torch.data.scenes.Scenes
root: null
speech: null
noise: null
rir: null
generated_speech: false
shares:
  {speech: 0.06, speech_noise: 0.55, speech_reverb: 0.05, speech_noise_reverb: 0.17, noise: 0.11, music: 0.04, wind: 0.02}
snr_db: [-7.0, 12.0]
simulated_rooms: 1000
modelled_heads: 1000
warning_share: 0.08
layouts: null # The shares of one, front_rear, ears and four. By default all that the model serves.
hrtf: null # A SOFA file of your own device, in place of the modelled heads.
hrtf_mics: null # Its receivers' names, where their positions do not tell.
tunes: null # A folder of ringtones to keep, such as examples/make_tunes.py writes.
alarm_names: [] # Parts of file names that mark noise as a sound to keep.
