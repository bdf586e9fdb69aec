"""Times `cienv evaluate` against a plain one-process loop over the same metric calls."""

import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pesq
import pystoi
import soundfile
import torch
from common import cienv, parser

import cienv_torch as ci
from cienv_torch.implant.level import STREAM_GAIN_DB
from cienv_torch.metrics import audio, stimulation

arguments = parser(__doc__)
arguments.add_argument("corpus", type=Path, help="a folder that `cienv simulate` wrote")
corpus = arguments.parse_args().corpus

began = time.perf_counter()
with tempfile.TemporaryDirectory() as out:
    subprocess.run(
        cienv("evaluate", "--noisy", corpus / "noisy", "--clean", corpus / "clean", "-o", out),
        check=True,
    )
ours_s, began = time.perf_counter() - began, time.perf_counter()

ace, vocoder = ci.ACE(), ci.Vocoder()
for path in sorted((corpus / "noisy").glob("*.wav")):
    noisy, clean = (
        soundfile.read(corpus / side / path.name, dtype="float32")[0] for side in ("noisy", "clean")
    )
    pulses = [
        ace.encode(torch.from_numpy(x) * 10 ** (STREAM_GAIN_DB / 20)).magnitude
        for x in (noisy, clean)
    ]
    vocoded = np.resize(vocoder(pulses[0][None, None])[0][0, 0, 128:], len(clean))
    pesq.pesq(16000, clean, noisy)
    for output, extended in ((noisy, False), (noisy, True), (vocoded, False)):
        pystoi.stoi(clean, output, 16000, extended)
    audio.si_sdr(noisy, clean)
    for score in (
        stimulation.stim_snr,
        stimulation.stim_corr,
        stimulation.added_pulses,
        stimulation.lost_pulses,
    ):
        score(*(each.numpy() for each in pulses))
plain_s = time.perf_counter() - began
print(f"cienv evaluate {ours_s:.1f} s, plain loop {plain_s:.1f} s, ratio {ours_s / plain_s:.2f}")
