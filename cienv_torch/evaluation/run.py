"""A corpus run: every core, rows kept as they finish, and shards that merge."""

import contextlib
import hashlib
import json
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed
from pathlib import Path

import threadpoolctl
import torch
from tqdm import tqdm

from ..errors import InputError
from ..models.checkpoint import load_chain
from .items import Item
from .scorer import Row, Scorer


def fingerprint(model: str) -> str:
    chain, spec = load_chain(model)
    weights = b"".join(tensor.numpy().tobytes() for tensor in chain.state_dict().values())
    return hashlib.sha256(json.dumps(spec).encode() + weights).hexdigest()


def finished_rows(folder: Path) -> dict[str, Row]:
    """What all runs and shards in this folder have scored, by key."""
    rows = {}
    for journal in sorted(folder.glob("rows/*.jsonl")):
        for line in journal.read_text().splitlines():
            with contextlib.suppress(ValueError):  # A killed run may leave half a line.
                row = json.loads(line)
                rows[row["key"]] = row
    return rows


def one_thread() -> None:
    torch.set_num_threads(1)
    threadpoolctl.threadpool_limits(1)


def _scored(scorer: Scorer, work: list[tuple[Item, list[str]]], jobs: int) -> Iterator[list[Row]]:
    one_thread()
    if jobs == 1 or len(work) < 2:
        yield from (scorer(*each) for each in work)
        return
    with ProcessPoolExecutor(min(jobs, len(work)), initializer=one_thread) as pool:
        try:
            for future in as_completed(pool.submit(scorer, *each) for each in work):
                yield future.result()
        except BrokenExecutor:
            raise InputError(
                "a worker died, perhaps for lack of memory; run again to resume"
            ) from None
        finally:
            pool.shutdown(cancel_futures=True)


def score_corpus(
    scorer: Scorer,
    items: Sequence[Item],
    systems: Sequence[str],
    folder: Path,
    jobs: int,
    shard: tuple[int, int] = (1, 1),
) -> list[Row] | None:
    """Scores what this shard still lacks. Returns all rows, or None while other shards are due."""
    done = finished_rows(folder)
    keys = {(item.id, system): scorer.key(item, system) for item in items for system in systems}
    work = [
        (item, missing)
        for item in items[shard[0] - 1 :: shard[1]]
        if (
            missing := [
                s for s in systems if done.get(keys[item.id, s], {"failed": True}).get("failed")
            ]
        )
    ]
    (folder / "rows").mkdir(parents=True, exist_ok=True)
    with (folder / "rows" / f"{shard[0]}-of-{shard[1]}.jsonl").open("a") as journal:
        fresh: dict[str, Row] = {}
        progress = tqdm(
            _scored(scorer, work, jobs),
            total=len(work),
            unit="file",
            delay=1,
            leave=False,
            disable=None,
        )
        for rows in progress:
            fresh |= {row["key"]: row for row in rows}
            journal.writelines("\n" + json.dumps(row) for row in rows)
            journal.flush()
    done = finished_rows(folder) | fresh
    return [done[key] for key in keys.values()] if done.keys() >= set(keys.values()) else None
