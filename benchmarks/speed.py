"""Times every model and stage through every interface, beside the peers, on one core."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import torch
from common import MODELS, ONE_THREAD, cienv, parser, peers, print_table

import cienv_torch as ci
from cienv_torch.cli.demo import CLIP
from cienv_torch.graph.check import run_in_calls
from cienv_torch.graph.session import open_session
from cienv_torch.graph.to_torchscript import load_torchscript
from cienv_torch.runtime.export import export

RATE_HZ = 16000
THREE_OUTPUTS = "enhanced,electrodogram,scenes"


def speech(seconds: float) -> np.ndarray:
    """The demo's clip over and over, in fresh noise."""
    samples = int(seconds * RATE_HZ)
    noise = np.random.default_rng(0).standard_normal(samples, np.float32) / 200
    return np.resize(soundfile.read(CLIP, dtype="float32")[0], samples) + noise


def best_s(action: Callable[..., object], *arguments: Any, repeats: int = 3) -> float:
    times_s = []
    for _ in range(repeats):
        began = time.perf_counter()
        action(*arguments)
        times_s.append(time.perf_counter() - began)
    return min(times_s)


def command_s(command: list[str], repeats: int = 1) -> float:
    return best_s(
        lambda: subprocess.run(command, check=True, capture_output=True, env=ONE_THREAD),
        repeats=repeats,
    )


def commands(work: Path, models: list[str], long_s: float, files: int) -> dict[str, float]:
    """Whole commands, start-up included. Returns each model's seconds a second on the long file."""
    inputs, out, rows, shares = work / "inputs", work / "outputs", [], {}
    shutil.rmtree(inputs, ignore_errors=True)
    (inputs / "folder").mkdir(parents=True)
    soundfile.write(inputs / "long.wav", speech(long_s), RATE_HZ)
    for number, clip in enumerate(speech(3 * files).reshape(files, -1)):
        soundfile.write(inputs / f"folder/{number}.wav", clip, RATE_HZ)
    for model in models:
        process = cienv("process", "-o", out, "--model", model)
        short_s = command_s([*process, str(inputs / "folder/0.wav")], 2)
        long, folder = (
            command_s([*process, str(inputs / name), "--only", THREE_OUTPUTS])
            for name in ("long.wav", "folder")
        )
        shutil.rmtree(out)
        shares[model] = long / long_s
        rows.append([model, f"{short_s:.2f}", f"{long:.1f}", f"{folder:.1f}"])
    print(f"`cienv --help`: {command_s(cienv('--help'), 3):.2f} s.", end=" ")
    print(f"Importing torch: {command_s([sys.executable, '-c', 'import torch'], 2):.2f} s.\n")
    print_table(
        [
            "`cienv process`, s",
            "3 s, all five outputs",
            f"{long_s / 60:g} min, three",
            f"{files} files of 3 s, three",
        ],
        rows,
    )
    return shares


def in_python(models: list[str], long_s: float) -> dict[str, float]:
    short, long, rows, shares = speech(3), speech(long_s), [], {}
    batch = torch.from_numpy(speech(32)).reshape(8, 1, -1).requires_grad_()
    for model in models:
        processor = ci.load(model)
        stream = processor.stream()
        shares[model] = best_s(processor.process, long, RATE_HZ, repeats=1) / long_s
        push_s = [best_s(stream.push, hop, repeats=1) for hop in speech(8).reshape(-1, 64)]
        learn_s = best_s(lambda p=processor: p(batch)[0].magnitude.sum().backward(), repeats=2)
        figures = [3 / best_s(processor.process, short, RATE_HZ), 1 / shares[model], 32 / learn_s]
        rows.append(
            [model, *(f"{x:.0f}" for x in (*figures, *1e6 * np.percentile(push_s, [50, 99])))]
        )
    header = [
        "Python",
        "`process`, 3 s, times real time",
        f"{long_s / 60:g} min",
        "8 by 4 s with gradients",
    ]
    print_table([*header, "`push` of a hop, median us", "99th percentile"], rows)
    return shares


@torch.no_grad()
def stages(long_s: float) -> float:
    """Returns ACE's seconds a second on the long signal."""
    rows, ace = [], ci.ACE()
    spectrum = ci.load("logmmse").chain.analysis
    runs: dict[str, tuple[Callable[..., object], Callable[[torch.Tensor], Any]]] = {
        "ACE": (ace.encode, lambda x: x),
        "WaveletStrategy": (ci.WaveletStrategy(sample_rate=RATE_HZ).encode, lambda x: x),
        "MFCC": (ci.MFCC(), lambda x: x),
        "LogMMSE": (ci.LogMMSE(), lambda x: spectrum(x)[0][:, 0, :257].square()),
        "GMM": (ci.GMM(), lambda x: ci.MFCC()(x)[0][:, 0]),
        "Vocoder": (ci.Vocoder(), lambda x: ace.encode(x).magnitude),
    }
    lengths_s, speeds = (3, min(60, long_s)), {}
    for name, (stage, prepare) in runs.items():
        speeds[name] = [
            s / best_s(stage, prepare(torch.from_numpy(speech(s))[None, None])) for s in lengths_s
        ]
        rows.append([name, *(f"{speed:.0f}" for speed in speeds[name])])
    print_table(["Stage alone, times real time", *(f"{s:g} s" for s in lengths_s)], rows)
    return 1 / min(speeds["ACE"])


def graphs(work: Path, models: list[str]) -> dict[str, list[float]]:
    """Returns each model's ONNX seconds a second, called with one hop and with four."""
    audio, rows, shares = speech(8.192)[None, None], [], {}
    for model in models:
        export(ci.load(model), work / "graph")
        session = open_session((work / "graph/model.onnx").read_bytes())
        script = load_torchscript((work / "graph/model.pt").read_bytes())

        def onnx(x: np.ndarray, state: np.ndarray, session: Any = session) -> Any:
            return session.run(None, {"audio": x, "state": state})

        def scripted(*inputs: np.ndarray, script: Any = script) -> Any:
            return [y.numpy() for y in script(*map(torch.from_numpy, inputs))]

        with torch.no_grad():
            calls = [(onnx, 64), (onnx, 256), (onnx, 16384), (scripted, 64)]
            times_s = [
                min(
                    (run_in_calls(step, audio, script.state_size, size)[1] for _ in range(3)),
                    key=np.sum,
                )
                for step, size in calls
            ]
        shares[model] = [each.sum() / 8.192 for each in times_s]
        rows.append(
            [
                model,
                *(f"{x:.4f}" for x in shares[model]),
                f"{1e6 * np.percentile(times_s[0], 99):.0f}",
            ]
        )
    header = [
        "Graph, CPU s a second",
        "ONNX, every 4 ms",
        "every 16 ms",
        "every 1 s",
        "TorchScript, every 4 ms",
    ]
    print_table([*header, "ONNX hop, 99th percentile us"], rows)
    return shares


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--minutes", type=float, default=30, help="of the long recording")
    arguments.add_argument("--files", type=int, default=1000)
    arguments.add_argument("--models", nargs="+", default=MODELS)
    options = arguments.parse_args()
    work, models = options.work, options.models
    work.mkdir(parents=True, exist_ok=True)
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    torch.set_num_threads(1)

    soundfile.write(work / "peers.wav", speech(20), RATE_HZ)
    theirs = json.loads(peers(work, "time", work / "peers.wav"))
    print_table(["Peer", *theirs], [["CPU s a second", *(f"{x:.4f}" for x in theirs.values())]])
    graph, ace = graphs(work, models), stages(60 * options.minutes)
    in_python(models, 60 * options.minutes)
    command = commands(work, models, 60 * options.minutes, options.files)
    ratios = [("ACE alone", ace, "phast_ace")]
    if "default" in models:
        ratios.append(("`cienv process`, default, long file", command["default"], "dtln"))
        ratios += [
            (f"ONNX default, every {ms} ms", share, "gtcrn")
            for ms, share in zip((4, 16), graph["default"], strict=False)
        ]
    ratios += [
        (f"`cienv process`, {m}, long file", command[m], "logmmse")
        for m in ("logmmse", "adaptive")
        if m in models
    ]
    print_table(
        ["Ours", "Peer", "Times as fast"],
        [[name, peer, f"{theirs[peer] / ours:.2f}"] for name, ours, peer in ratios],
    )


if __name__ == "__main__":
    main()
