import numpy as np
import pesq
import pystoi
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cienv_torch.metrics import audio, decisions, stimulation
from cienv_torch.metrics.scoring import Reference
from tests.support import RATE, hiss, noisy_speech


def test_audio_scores_equal_their_libraries():
    clean = noisy_speech()
    noisy = clean + hiss(len(clean))
    scores, reasons = Reference(clean[None]).score(noisy[None])
    assert not reasons and scores["pesq"] == pesq.pesq(RATE, clean, noisy)
    assert scores["stoi"] == pytest.approx(pystoi.stoi(clean, noisy, RATE))
    assert scores["estoi"] == pytest.approx(pystoi.stoi(clean, noisy, RATE, extended=True))
    assert scores["si_sdr"] == pytest.approx(20 * np.log10(clean.std() / 0.02), abs=0.1)
    assert (
        0.3 < scores["vocoded_stoi"] < Reference(clean[None]).score(clean[None])[0]["vocoded_stoi"]
    )


def test_stimulation_scores_by_hand():
    clean = np.array([[1, 0, 1, 0], [0.5, 0.5, 0.5, 0.5], [0, 1, 0, 0]])
    output = np.array([[0.5, 0, 0.5, 0], [0.5, 0.5, 0, 0], [1, 1, 1, 1]])
    assert stimulation.stim_snr(output, clean) == pytest.approx(0)
    assert stimulation.stim_snr(clean, clean) == 40
    assert stimulation.stim_corr(output, clean) == pytest.approx(0.5)
    assert (stimulation.added_pulses(output, clean), stimulation.lost_pulses(output, clean)) == (
        3 / 7,
        2 / 7,
    )


@given(st.integers(-4000, 4000), st.sampled_from([1, -0.1]))
def test_a_delay_is_found(delay, gain):
    clean = noisy_speech(2)
    assert (
        audio.delay_samples(gain * (np.roll(clean, delay) + hiss(len(clean), level=0.1)), clean)
        == delay
    )


def test_unrelated_sound_is_not_shifted():
    assert audio.delay_samples(hiss(2 * RATE), noisy_speech(2)) == 0


def test_suppression_advantage_by_hand():
    confusions = decisions.confusion(
        decided=[0, 0, 0, 1, 1, 1], truth=[0, 0, 0, 0, 1, 1], classes=2
    )
    assert confusions.tolist() == [[0.75, 0], [0.25, 1]]
    quality = decisions.expected_quality(confusions, np.array([[3.0, 1.0], [2.0, 4.0]]))
    by_class, overall = decisions.suppression_advantage(quality, [2.0, 2.0])
    assert by_class.tolist() == [0.75, 2.0] and overall == 1.375
