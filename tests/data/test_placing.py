"""Training scenes at several microphones."""

import numpy as np
import pytest
import torch
from scipy.signal import coherence
from torch.utils.data import default_collate

import cienv_torch as ci
from cienv_torch.data.mix import SPEECH_RMS
from cienv_torch.data.scenes import Scenes
from cienv_torch.data.source import Numbered
from cienv_torch.data.synthetic import hum
from cienv_torch.data.voices import whispered
from tests.support import RATE, decibels, voiced


@pytest.fixture(scope="module")
def source(corpus):
    return Scenes(
        RATE,
        {"speech_noise": 1},
        corpus,
        seconds=1,
        warning_share=0,
        simulated_rooms=0,
        layouts={"four": 1},
        modelled_heads=2,
    )


def rendered(source, **changes):
    drawn = default_collate([Numbered(source, "valid", 0)[n] for n in range(8)])
    changes = {"wind": 0.0, "hiss_db": 200.0, "faulty": False, "turning": False} | changes
    drawn["filters"] = torch.zeros_like(drawn["filters"]).index_fill(-1, torch.tensor([0]), 1)
    drawn |= {key: torch.full_like(drawn[key], value) for key, value in changes.items()}
    return source.render(drawn)


def test_the_talker_and_its_maskers_have_their_levels_at_the_front_microphones(source):
    alone, masked = (rendered(source, snr_db=snr_db)["noisy"][:, :2] for snr_db in (200, 6))
    np.testing.assert_allclose(alone.std((1, 2)), SPEECH_RMS, rtol=0.01)
    np.testing.assert_allclose(
        (masked - alone).square().mean((1, 2)).sqrt(), SPEECH_RMS / 2, rtol=0.06
    )


def test_focus_decides_whether_a_talker_at_the_side_is_in_the_target(source):
    for ahead, focus, wanted in ((True, 1, True), (False, 1, False), (False, 0, True)):
        batch = rendered(source, ahead=ahead, focus=focus, snr_db=200)
        assert batch["clean"].shape[1] == 2 and batch["ahead"].any() == ahead
        assert ((batch["clean"].std((1, 2)) > 0.1 * SPEECH_RMS) == wanted).all()


def test_a_talker_must_be_kept_whole_in_quiet_only(source):
    quiet, noisy = (rendered(source, focus=0, snr_db=snr_db) for snr_db in (50, 20))
    assert quiet["clean"].any() and torch.equal(quiet["kept"], quiet["clean"])
    assert noisy["clean"].any() and not noisy["kept"].any()


def test_noise_is_diffuse_and_so_shared_by_the_ears_only_at_low_frequencies(source):
    noise = rendered(source, speech=0.0, rivals=0.0)["noisy"].numpy()
    hz, shared = coherence(noise[:, 0], noise[:, 1], RATE)
    assert np.median(shared[:, 1]) > 0.7 and np.median(shared[:, hz > 2000]) < 0.3


def test_a_share_for_no_such_layout_is_refused(corpus):
    with pytest.raises(ci.InputError, match=r"data\.layouts"):
        Scenes(RATE, {"speech": 1}, corpus, layouts={"five": 1})


def periodicity(x):
    match = np.fft.irfft(np.abs(np.fft.rfft(np.diff(x), 2 * len(x))) ** 2)
    return match[60:400].max() / match[0]


def test_a_whisper_keeps_the_rhythm_and_loses_the_pitch():
    voice = voiced(2)
    whisper = whispered(np.random.default_rng(0), voice, RATE)
    rhythms = [x.reshape(-1, 800).std(1) for x in (voice, whisper)]
    loudest = slice(start := 800 * int(rhythms[0].argmax()), start + 800)
    assert np.corrcoef(*rhythms)[0, 1] > 0.8
    assert periodicity(whisper[loudest]) < 0.3 < periodicity(voice[loudest])


def test_hum_is_unbroken_unlike_a_buzzer():
    for seed in range(8):
        halves = hum(np.random.default_rng(seed), RATE, RATE).reshape(2, -1)
        assert abs(decibels(*halves)) < 3
