"""Makes the demo's clip: a text-to-speech voice in generated noise, then an alarm.

The voice is Piper's en_US-ljspeech-medium, trained on the public-domain LJ Speech recordings.

    pip install piper-tts huggingface_hub && python examples/make_demo_clip.py
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import soundfile
from huggingface_hub import hf_hub_download
from piper import PiperVoice

from cienv_torch.cli.demo import CLIP
from cienv_torch.data.maskers import unit
from cienv_torch.data.synthetic import clatter
from cienv_torch.data.waves import shaped_noise
from cienv_torch.io.audio import resample

RATE_HZ = 16000
TEXT = "This voice is synthetic. Listen, as the noise fades from between its words."
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

voice = PiperVoice.load(
    *(hf_hub_download("rhasspy/piper-voices", VOICE + end) for end in ("", ".json"))
)
spoken = np.concatenate(
    [np.pad(part.audio_float_array, (0, 4000)) for part in voice.synthesize(TEXT)]
)
speech = np.pad(unit(resample(spoken, voice.config.sample_rate, RATE_HZ)), (12000, 28000))

rng, time_s = np.random.default_rng(0), np.arange(len(speech)) / RATE_HZ
rumble = unit(shaped_noise(rng, len(speech), np.arange(4.0, 260) ** -0.7))
noise = unit(
    rumble * (1 + 0.25 * np.sin(2 * time_s)) + 0.35 * unit(clatter(rng, len(speech), RATE_HZ))
)
beeps = (time_s > time_s[-1] - 1.5) * (np.sin(2 * np.pi * 2.2 * (time_s - time_s[-1])) * 20).clip(
    0, 1
)
clip = speech + 10 ** (-5 / 20) * noise + 0.9 * beeps * np.sin(2 * np.pi * 3100 * time_s)
soundfile.write(CLIP, 0.05 * clip, RATE_HZ, "PCM_16")
