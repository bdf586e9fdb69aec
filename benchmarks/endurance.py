"""An hour of one scene: the drift of `default`'s score, and the memory of `cienv process`."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
from common import cienv, parser

from cienv_torch.metrics.scoring import Reference

arguments = parser(__doc__)
arguments.add_argument("noisy", type=Path, help="a short file at 16 kHz, which is looped")
arguments.add_argument("clean", type=Path)
options = arguments.parse_args()
noisy, clean = (soundfile.read(path, dtype="float32")[0] for path in (options.noisy, options.clean))

with tempfile.TemporaryDirectory() as folder:
    for minutes in (6, 60):
        loops = minutes * 60 * 16000 // len(noisy)
        with soundfile.SoundFile(f"{folder}/long.wav", "w", 16000, 1, "FLOAT") as file:
            for _ in range(loops):
                file.write(noisy)
        began = time.perf_counter()
        usage = os.wait4(subprocess.Popen(cienv("process", file.name, "-o", folder)).pid, 0)[2]
        page_mb = Path(folder, "long.report.html").stat().st_size / 1e6
        took_s, peak_mb = time.perf_counter() - began, usage.ru_maxrss / 1e3
        print(f"{minutes} min: {took_s:.0f} s, peak {peak_mb:.0f} MB, report {page_mb:.1f} MB")
    reference = Reference(clean[None])
    for name, first in (("first", 1), ("last", loops - 8)):
        enhanced = soundfile.read(
            f"{folder}/long.enhanced.wav", 8 * len(noisy), first * len(noisy)
        )[0]
        scores = [
            reference.score(x[None], ["stim_snr"])[0]["stim_snr"] for x in enhanced.reshape(8, -1)
        ]
        print(f"stim_snr in the {name} minute: {np.mean(scores):.2f} dB")
