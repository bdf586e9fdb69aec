import numpy as np
import pyroomacoustics as pra
import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st

import cienv_torch as ci
from cienv_torch.data.alarms import warning_sound
from cienv_torch.data.corpus import load_corpus
from cienv_torch.data.hrtf import load_head
from cienv_torch.data.mix import mix
from cienv_torch.data.rooms import simulated_room
from cienv_torch.data.scenes import Scenes
from cienv_torch.data.source import Numbered
from tests.support import RATE, decibels, hiss, save, table, voiced


@given(st.floats(-20, 30), st.integers(0, 300))
def test_mixing_follows_the_rule(snr_db, peak):
    speech, noise, response = hiss(3000, seed=1), hiss(3000, seed=2), hiss(2000, seed=3)
    response[peak] = -1
    heard, target = (
        np.convolve(speech, taps)[peak : peak + 3000] for taps in (response, response[: peak + 800])
    )
    gain = 10 ** (-26 / 20) / np.sqrt(np.mean(heard**2))
    ours = mix(
        *(torch.from_numpy(x)[None, None] for x in (speech, response, noise)),
        torch.tensor([snr_db]),
        RATE,
    )
    np.testing.assert_allclose(ours.clean[0, 0], target * gain, atol=1e-6)
    np.testing.assert_allclose((ours.noisy - ours.noise)[0, 0], heard * gain, atol=1e-6)
    assert decibels(heard * gain, ours.noise.numpy()) == pytest.approx(snr_db, abs=1e-3)


def test_simulated_rooms_reverberate_and_belong_to_one_split():
    t60s = [
        pra.experimental.measure_rt60(simulated_room("train", n, RATE), RATE, 20) for n in range(12)
    ]
    assert 0.15 < min(t60s) < 0.5 < max(t60s) < 1.5
    assert not np.array_equal(simulated_room("train", 0, RATE), simulated_room("test", 0, RATE))


def test_every_head_is_louder_and_earlier_at_the_nearer_ear(shared):
    for head in load_corpus(shared / "data/hrtf.csv", "hrtf"):
        for azimuth_deg, near in ((60, 0), (-60, 1)):
            ears = load_head(head.path, RATE).towards(azimuth_deg)
            assert decibels(ears[near], ears[1 - near]) > 5, head.path
            assert np.abs(ears[near]).argmax() < np.abs(ears[1 - near]).argmax(), head.path


@pytest.mark.parametrize(
    ("kind", "pattern", "groups"),
    [
        ("speech", "train-clean-100/{g}/12{n}/{g}-12{n}-0001.flac", 12),  # LibriSpeech
        ("speech", "p2{g}_00{n}.wav", 12),  # VoiceBank
        ("speech", "librivox/speech-librivox-{g}{n}.wav", 24),  # MUSAN
        ("speech", "talker {g}/take {n}.wav", 12),
        ("noise", "PLACE{g}/ch0{n}.wav", 12),  # DEMAND
        ("noise", "free-sound/noise-free-sound-{g}{n}.wav", 24),
    ],
)
def test_public_corpora_split_by_talker_and_recording(tmp_path, kind, pattern, groups):
    for g in range(10, 22):
        for n in (1, 2):
            save(tmp_path / pattern.format(g=g, n=n), hiss(100))
    recordings = load_corpus(tmp_path, kind)
    assert (
        len({r.group for r in recordings})
        == len({(r.group, r.split) for r in recordings})
        == groups
    )
    assert {r.split for r in recordings} == {"train", "valid", "test"}


def test_faults_in_a_corpus_are_named_before_any_work(tmp_path):
    with pytest.raises(ci.InputError, match="no speech files"):
        load_corpus(tmp_path, "speech")
    for name in ("a.wav", "b.flac"):
        (tmp_path / name).write_text("no audio")
    with pytest.raises(ci.InputError, match=r"(?s)a\.wav.*b\.flac"):
        load_corpus(tmp_path, "speech")
    (tmp_path / "m.csv").write_text("path,split,group\na.wav,train,x\nb.flac,Test,x\n")
    with pytest.raises(ci.InputError, match=r"line 3.*more than one split"):
        load_corpus(tmp_path / "m.csv", "speech")


def test_training_scenes_repeat_by_number_and_seed(corpus):
    source = Scenes(RATE, {"speech_noise_reverb": 1}, corpus, seconds=1, simulated_rooms=3)
    first, again, other = (Numbered(source, "train", seed)[5] for seed in (0, 0, 1))
    assert all(np.array_equal(first[key], again[key]) for key in first)
    assert not np.array_equal(first["speech"], other["speech"])


def test_a_drawn_list_keeps_to_its_split_and_renders_the_same_again(cienv, corpus, tmp_path):
    used = {}
    for split in ("train", "test"):
        assert (
            cienv(
                "simulate",
                tmp_path / f"{split}.csv",
                "--draw",
                20,
                "--split",
                split,
                "--data",
                corpus,
                "-o",
                tmp_path / split,
            )[0]
            == 0
        )
        rows = table(tmp_path / f"{split}.csv")
        used[split] = {
            row[key] for row in rows for key in ("speech", "noise", "rir") if "/" in row[key]
        }
    assert not used["train"] & used["test"]
    assert {row["condition"] for row in rows} == {"noise", "reverb", "both", "quiet"}
    cienv("simulate", tmp_path / "test.csv", "--data", corpus, "-o", tmp_path / "again")
    for row in rows:
        first, again = (
            soundfile.read(tmp_path / run / f"noisy/{row['id']}.wav")[0]
            for run in ("test", "again")
        )
        np.testing.assert_array_equal(first, again)
    assert (
        cienv("simulate", tmp_path / "test.csv", "--draw", 2, "--data", corpus, "-o", tmp_path)[0]
        == 2
    )


def test_point_and_diffuse_noise_differ_between_the_ears(cienv, shared, tmp_path):
    save(tmp_path / "s.wav", voiced(2))
    head = shared / "data/hrtf/cipic/subject_003.mat"
    (tmp_path / "l.csv").write_text(
        f"id,speech,noise,snr_db,hrtf,noise_deg\np,s.wav,white,0,{head},90\nd,s.wav,speech-shaped,0,{head},diffuse\n"
    )
    assert cienv("simulate", tmp_path / "l.csv", "--data", tmp_path, "-o", tmp_path)[0] == 0
    point, diffuse = (soundfile.read(tmp_path / f"noisy/{name}.wav")[0][:8000].T for name in "pd")
    assert decibels(*point) > 6 and abs(decibels(*diffuse)) < 3 and np.corrcoef(diffuse)[0, 1] < 0.9


@pytest.mark.parametrize(
    ("rows", "status", "message"),
    [
        ("../a,s.wav,,", 2, "plain file name"),
        ("a,s.wav,,\nA,s.wav,,", 2, "also on line 2"),
        ("a,s.wav,white,", 2, "snr_db"),
        ("a,gone.wav,,\nb,s.wav,babble,3", 1, "gone.wav"),
    ],
)
def test_a_bad_scene_is_named(cienv, tmp_path, rows, status, message):
    save(tmp_path / "s.wav", voiced(1))
    (tmp_path / "l.csv").write_text(f"id,speech,noise,snr_db\n{rows}\n")
    result = cienv("simulate", tmp_path / "l.csv", "--data", tmp_path, "-o", tmp_path / "out")
    assert result[0] == status and message in result[1]
    assert (tmp_path / "out/noisy/b.wav").exists() == (status == 1)


@given(st.integers(0, 2**32), st.sampled_from([16000, 22050, 48000]), st.floats(0.05, 3))
def test_warning_sounds_fit_any_length_and_rate(seed, rate, seconds):
    samples = int(seconds * rate)
    sound = warning_sound(np.random.default_rng(seed), samples, rate)
    assert sound.shape == (samples,) and sound.dtype == np.float32
    # A short one may fall wholly in a pause.
    assert not sound.any() or np.square(sound).mean() == pytest.approx(1, abs=1e-3)


def test_noise_named_as_an_alarm_is_kept_and_never_removed(tmp_path):
    save(tmp_path / "town_bells.wav", np.full(2 * RATE, 0.1))  # No other sound is all one value.
    (tmp_path / "noise.csv").write_text("path,split,label\ntown_bells.wav,train,street\n")

    def roles(names):
        settings = {"generated_speech": True, "seconds": 0.5, "simulated_rooms": 0}
        source = Scenes(RATE, {"noise": 1}, tmp_path, alarm_names=names, **settings)
        draws = [Numbered(source, "train", 0)[number] for number in range(60)]
        return {role for draw in draws for role in ("noise", "kept") if draw[role].min() > 0.3}

    assert roles([]) == {"noise"} and roles(["bells"]) == {"kept"}


@pytest.mark.parametrize("scene", ["noise", "music"])
def test_tunes_are_kept_and_never_removed(tmp_path, scene):
    save(tmp_path / "train/a.wav", np.full(2 * RATE, 0.1))
    settings = {"generated_speech": True, "seconds": 0.5, "simulated_rooms": 0}
    source = Scenes(RATE, {scene: 1}, tunes=tmp_path, **settings)
    draws = [Numbered(source, "train", 0)[number] for number in range(60)]
    assert {role for d in draws for role in ("noise", "kept") if d[role].min() > 0.3} == {"kept"}
