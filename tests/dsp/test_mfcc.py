import librosa
import numpy as np
import torch

import cienv_torch as ci
from tests.support import RATE, hiss, in_calls, noisy_speech, tone


def test_equals_librosa():
    x = noisy_speech(2)
    ours = ci.MFCC()(torch.from_numpy(x)[None, None])[0][0, 0].numpy()
    mel = librosa.feature.melspectrogram(
        y=np.pad(x, (256, 0)),
        sr=RATE,
        n_fft=512,
        hop_length=256,
        center=False,
        n_mels=40,
        htk=True,
        norm=None,
    )
    theirs = librosa.feature.mfcc(
        S=np.log(mel / 192 + 1e-12), n_mfcc=13
    )  # 192: the window's energy.
    np.testing.assert_allclose(ours[:13], theirs, atol=2e-3)
    # Ours are causal, so one frame later than the centred differences.
    np.testing.assert_allclose(
        ours[13:, 2:], librosa.feature.delta(theirs, width=3)[:, 1:-1], atol=2e-3
    )


def test_quiet_frames_ignore_loud_neighbours():
    quiet, loud = (
        torch.from_numpy(hiss(RATE, level=10**-4.5)),
        torch.from_numpy(tone(1000, 1, peak=1)),
    )
    mfcc = ci.MFCC()
    alone = mfcc(quiet[None, None])[0][0]
    torch.testing.assert_close(mfcc(torch.cat([quiet, loud])[None, None])[0][0, ..., :62], alone)
    torch.testing.assert_close(mfcc(torch.stack([quiet, loud])[:, None])[0][0], alone)


def test_calls_may_have_any_length():
    x, mfcc = torch.randn(1, 2, 3000), ci.MFCC()
    torch.testing.assert_close(in_calls(mfcc, x, [1, 37, 800]), mfcc(x)[0], atol=1e-4, rtol=0)
