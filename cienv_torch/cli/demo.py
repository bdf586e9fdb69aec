"""Process a short synthetic clip, and write a page to look at and listen to."""

import argparse
import shutil
from pathlib import Path

from .options import say

CLIP = Path(__file__).with_name("synthetic-demo.flac")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--out", type=Path, default=Path("demo"), metavar="DIR", help="default: demo"
    )


def run(options: argparse.Namespace) -> None:
    from ..io.files import atomic
    from ..runtime.files import FileJob
    from ..runtime.processor import load

    with atomic(options.out / CLIP.name) as part:
        shutil.copyfile(CLIP, part)
    remark = "This clip is synthetic: a text-to-speech voice in generated noise, then an alarm."
    FileJob(load(), remark=remark).run(options.out / CLIP.name, options.out / CLIP.stem)
    say(f"Open {options.out / CLIP.stem}.report.html in a browser.")
