"""Make a saved electrodogram audible."""

import argparse
from pathlib import Path

from ..errors import UsageError
from .options import add_carrier


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("electrodogram", type=Path, help="an .npz, a .mat or a pulse table")
    parser.add_argument("-o", "--out", type=Path, required=True, metavar="FILE.wav")
    add_carrier(parser)


def run(options: argparse.Namespace) -> None:
    from ..io.audio import write_audio
    from ..io.electrodogram import read_electrodogram
    from ..runtime.vocode import Voices

    if options.out.suffix.lower() != ".wav":
        raise UsageError(f"{options.out}: the output must be a .wav file")
    saved = read_electrodogram(options.electrodogram)
    audio = Voices(saved.settings, options.vocoder)(saved.magnitude)
    write_audio(options.out, audio, saved.settings.sample_rate)
