import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("OMP_NUM_THREADS", "1")

import hypothesis
import numpy as np
import pytest
import torch

from cienv_torch.cli import main
from cienv_torch.data.waves import shaped_noise
from tests.support import RATE, ROOT, save, voiced

hypothesis.settings.register_profile(
    "quick", derandomize=True, max_examples=15, deadline=None, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("needs the reference vectors and corpora in ../shared")
    return folder


@pytest.fixture(scope="session")
def sentence(shared):
    """Real speech from a test talker, at -26 dB rms."""
    from cienv_torch.io.audio import read_audio

    speech = read_audio(shared / "data/speech/librispeech/6272/6272-70171-0019.flac", RATE)[
        0, : 5 * RATE
    ]
    return speech * np.float32(0.05 / speech.std())


@pytest.fixture
def cienv(capsys):
    """Runs the command in this process. Returns its status and what it said."""

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, capsys.readouterr().err

    return run


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """Generated speech, noise in two classes, and rooms, laid out like public corpora."""
    root, rng = tmp_path_factory.mktemp("corpus"), np.random.default_rng(0)
    for talker in range(6):
        for take in range(2):
            save(
                root / f"speech/{talker}/7/{talker}-7-{take}.flac",
                voiced(1.5 + take / 2, 10 * talker + take),
            )
    for name, slope in (("hiss", 0.0), ("rumble", -1.0)):
        for take in range(4):
            noise = shaped_noise(rng, 2 * RATE, np.arange(1.0, 200) ** slope)
            save(root / f"noise/{name}/{take}.wav", 0.1 * noise / noise.std())
    for room in range(4):
        tail = rng.normal(0, 0.05, 6000) * np.exp(-np.arange(6000) / 1000)
        save(root / f"rir/room{room}/a.wav", np.r_[np.zeros(20), 0.9, tail])
    return root
