"""Render a list of scenes as noisy and clean files, or first draw a new list."""

import argparse
from pathlib import Path
from typing import Final

from ..errors import InputError, UsageError
from .options import add_out, count, say, wrong_call

_KINDS: Final = ("speech", "noise", "rir", "hrtf")
_COLUMNS = ["id", "condition", "label", "speech", "noise", "offset_s", "snr_db", "rir"]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scenes", type=Path, metavar="SCENES.csv")
    parser.add_argument(
        "--data", type=Path, default=Path(), metavar="DIR", help="what the list's paths start from"
    )
    add_out(parser)
    draw = parser.add_argument_group("drawing a new list")
    draw.add_argument(
        "--draw", type=count, metavar="N", help="write SCENES.csv with N scenes first"
    )
    draw.add_argument("--split", choices=["train", "valid", "test"], default="test")
    draw.add_argument("--seed", type=int, default=0)
    draw.add_argument("--snr-db", type=float, nargs="+", default=[-5, 0, 5, 10])
    draw.add_argument("--two-ears", action="store_true", help="through the heads in the data")
    for kind in _KINDS:
        draw.add_argument(
            f"--{kind}",
            type=Path,
            help=f"a folder or manifest (default: {kind}.csv or {kind}/ in --data)",
        )


def _draw(options: argparse.Namespace) -> None:
    from ..data.corpus import in_split, load_corpus, source_in
    from ..data.scene_list import draw_rows
    from ..io.tables import write_table

    if options.scenes.exists():
        raise UsageError(f"{options.scenes} exists; give --draw a new name")
    two_ears = options.two_ears or options.hrtf is not None
    speech, noises, rooms, heads = (
        in_split(
            load_corpus(source_in(options.data, getattr(options, kind), kind), kind), options.split
        )
        for kind in _KINDS
    )
    if options.hrtf and options.hrtf.suffix != ".csv":  # Heads that are named are meant to be used.
        heads = load_corpus(options.hrtf, "hrtf")
    if not speech or (two_ears and not heads):
        raise UsageError(f"the {options.split} split has no {'head' if speech else 'speech'}")
    rows = draw_rows(
        options.draw,
        abs(options.seed),
        options.split,
        speech,
        noises,
        rooms,
        heads if two_ears else [],
        options.snr_db,
        options.data,
    )
    write_table(options.scenes, rows, _COLUMNS + ["hrtf", "speech_deg", "noise_deg"] * two_ears)


def run(options: argparse.Namespace) -> int:
    from tqdm import tqdm

    from ..data.scene_list import RATE_HZ, read_scenes, render
    from ..io.audio import write_audio

    with wrong_call():
        if options.draw:
            _draw(options)
        scenes = read_scenes(options.scenes, options.data)
    talkers, failed = sorted({scene.speech for scene in scenes if scene.speech.is_file()}), 0
    for scene in tqdm(scenes, unit="scene", delay=1, leave=False, disable=None):
        try:
            pair = render(scene, talkers)
        except InputError as error:
            say(f"cienv: scene {scene.id}: {error}")
            failed += 1
            continue
        for folder, audio in zip(("noisy", "clean"), pair, strict=True):
            write_audio(options.out / folder / f"{scene.id}.wav", audio, RATE_HZ)
    say(f"Rendered {len(scenes) - failed} of {len(scenes)} scene(s) into {options.out}")
    return 1 if failed else 0
