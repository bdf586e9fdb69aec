"""Score models, and other systems' outputs, on a corpus."""

import argparse
import re
from pathlib import Path

from ..errors import UsageError
from ..implant.level import MAX_GAIN_DB, STREAM_GAIN_DB
from ..metrics.names import METRICS
from .options import add_jobs, add_out, names_from, say, wrong_call


def _named_folder(text: str) -> tuple[str, Path]:
    name, _, folder = text.partition("=")
    if not (name and folder):
        raise argparse.ArgumentTypeError("expected NAME=DIR")
    return name, Path(folder).expanduser()


def _shard(text: str) -> tuple[int, int]:
    parts = re.fullmatch(r"(\d+)/(\d+)", text)
    if not parts or not 1 <= int(parts[1]) <= int(parts[2]):
        raise argparse.ArgumentTypeError("expected I/N, with I from 1 to N")
    return int(parts[1]), int(parts[2])


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--noisy", type=Path, metavar="DIR")
    parser.add_argument("--clean", type=Path, metavar="DIR", help="references with the same names")
    parser.add_argument(
        "--manifest", type=Path, help="a table of ids or files, with columns to group by"
    )
    add_out(parser)
    parser.add_argument(
        "--model", action="append", default=[], help="a name or a .ckpt; may be repeated"
    )
    parser.add_argument(
        "--enhanced",
        action="append",
        default=[],
        type=_named_folder,
        metavar="NAME=DIR",
        help="another system's outputs; may be repeated",
    )
    parser.add_argument(
        "--metrics", type=names_from(METRICS), default=METRICS, help=f"some of {','.join(METRICS)}"
    )
    parser.add_argument(
        "--group-by", type=lambda text: text.lower().split(","), help="columns of the manifest"
    )
    parser.add_argument(
        "--input-gain-db",
        type=float,
        default=STREAM_GAIN_DB,
        help="before ACE; the default suits speech at -26 dB rms",
    )
    parser.add_argument(
        "--shard",
        type=_shard,
        default=(1, 1),
        metavar="I/N",
        help="score one part; the last to finish writes the tables",
    )
    add_jobs(parser)


def _model_names(models: list[str]) -> dict[str, str]:
    """Checkpoints go by their stem, or by their path where stems are alike."""
    stems = [Path(model).stem for model in models]
    return {
        stem if stems.count(stem) == 1 else model: model
        for stem, model in zip(stems, models, strict=True)
    }


def run(options: argparse.Namespace) -> int:
    from ..evaluation.items import CLEAN, NOISY, find_items
    from ..evaluation.report import write_results
    from ..evaluation.run import fingerprint, score_corpus
    from ..evaluation.scorer import Scorer
    from ..evaluation.statistics import Scores

    models = _model_names(list(dict.fromkeys(options.model)))
    systems = [NOISY, *models, *(name for name, _ in options.enhanced)]
    if len({*systems, CLEAN}) <= len(systems):
        raise UsageError("every system needs a name of its own, other than noisy and clean")
    if not abs(options.input_gain_db) <= MAX_GAIN_DB:
        raise UsageError(f"the input gain must be within ±{MAX_GAIN_DB:g} dB")
    folders = {NOISY: options.noisy, CLEAN: options.clean} | dict(options.enhanced)
    with wrong_call():
        items = find_items({name: path for name, path in folders.items() if path}, options.manifest)
        weights = {name: (model, fingerprint(model)) for name, model in models.items()}
    if unknown := [column for column in options.group_by or [] if column not in items[0].columns]:
        raise UsageError(f"--group-by: the manifest has no column {unknown[0]!r}")
    scorer = Scorer(weights, tuple(options.metrics), options.input_gain_db)
    rows = score_corpus(scorer, items, systems, options.out, options.jobs, options.shard)
    if rows is None:
        say("This shard is done. The last one to finish writes the tables.")
        return 0
    write_results(
        options.out, Scores(rows, items, scorer.metrics, options.group_by), rows, scorer, items
    )
    lacking = [row for row in rows if not all(metric in row for metric in scorer.metrics)]
    for row in lacking:
        say(f"cienv: {row['id']}, {row['system']}: {row['note']}")
    say(f"Scored {len(rows) - len(lacking)} of {len(rows)} rows in full.")
    say(f"Open {options.out / 'report.html'}")
    return int(any(row.get("failed") for row in rows))
