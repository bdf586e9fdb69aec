"""What the shipped models promise, on sounds that they were not trained on."""

import numpy as np
import pytest
import scipy.signal
from pystoi import stoi

import cienv_torch as ci
from cienv_torch.cli.demo import TALKERS_CLIP
from cienv_torch.configs import CONF
from cienv_torch.data.corpus import in_split, load_corpus, looped
from cienv_torch.data.microphones import wind
from cienv_torch.io.audio import read_audio
from tests.support import MODELS, RATE, decibels, hiss, load, noisy_speech

TIME_S = np.arange(4 * RATE) / RATE
ALARMS = {
    "smoke alarm": np.sin(2 * np.pi * 3100 * TIME_S) * (TIME_S % 1 < 0.5),
    "low smoke alarm": scipy.signal.square(2 * np.pi * 520 * TIME_S) * (TIME_S % 1 < 0.5),
    "siren": np.sin(2 * np.pi * np.cumsum(1000 + 400 * np.sin(2 * np.pi * 0.5 * TIME_S)) / RATE),
    "bell": sum(np.sin(2 * np.pi * 660 * r * TIME_S) / r for r in (1, 2.76, 5.4))
    * np.exp(-3 * (TIME_S % 1.3)),
}
RECORDED_ALARMS = [
    "freedesktop_alarm_clock",
    "fs131930_car_horn",
    "fs159743_police_siren",
    "fs422051_car_alarm",
]


def kept_db(model, sound, noise_db=None, recording=None):
    """How much of ``sound`` is in the output. It starts a second into a fan or the recording."""
    sound = np.pad(0.05 * sound / sound.std(), (RATE, 0))
    fan = scipy.signal.lfilter([1], [1, -0.9], hiss(len(sound)))
    noise = fan if recording is None else looped(recording, 0, len(sound))
    noise = 0 if noise_db is None else noise / noise.std() * 0.05 * 10 ** (noise_db / 20)
    out = load(model).process(sound + noise, RATE).enhanced
    return 20 * np.log10(out @ sound / (sound @ sound))


def test_the_default_is_small_and_quick():
    assert sum(p.numel() for p in load("default").parameters()) <= 1.5e6
    assert load("default").latency_samples / RATE <= 0.008


@pytest.mark.parametrize("noise_db", [None, 0])
@pytest.mark.parametrize("name", ALARMS)
def test_alarms_stay(name, noise_db):
    assert kept_db("default", ALARMS[name], noise_db) > -6


@pytest.mark.parametrize("noise_db", [None, 0])
@pytest.mark.parametrize("name", RECORDED_ALARMS)
def test_recorded_alarms_stay(shared, name, noise_db):
    alarm = read_audio(shared / f"data/noise/alarm/{name}.ogg", RATE)[0]
    assert kept_db("default", alarm, noise_db) > -6


@pytest.mark.parametrize("name", ALARMS)
def test_alarms_stay_among_voices(shared, name):
    noises = in_split(load_corpus(shared / "data/noise.csv", "noise"), "test")
    losses_db = [
        -kept_db("default", ALARMS[name], 0, noise.audio(RATE))
        for noise in noises
        if noise.label in ("babble", "restaurant")
    ]
    assert max(losses_db) < 6


@pytest.mark.parametrize("pitch_hz", [700, 1500, 2800])
def test_an_echoing_siren_in_a_quiet_place_stays(pitch_hz):
    sweep_hz = pitch_hz * (1 + 0.2 * np.sin(2 * np.pi * 3 * TIME_S))
    room = hiss(RATE // 2) * np.exp(-TIME_S[: RATE // 2] / 0.08)
    siren = scipy.signal.fftconvolve(np.sin(2 * np.pi * np.cumsum(sweep_hz) / RATE), room)
    assert kept_db("default", siren[RATE // 2 :]) > -6


def test_sustained_chords_stay():
    time_s = np.arange(10 * RATE) / RATE
    root_hz = np.array([220, 175, 262, 196])[(time_s // 2.5).astype(int)]
    notes = [
        np.sin(2 * np.pi * np.cumsum(root_hz * step * n) / RATE) / n
        for step in (1, 1.26, 1.5)
        for n in (1, 2, 3)
    ]
    assert kept_db("default", np.sum(notes, 0)) > -3


@pytest.mark.parametrize("name", ["kevin_macleod-vibe_ace.ogg", "reno_project-system.flac"])
def test_recorded_music_stays(shared, name):
    assert (
        kept_db("default", read_audio(shared / "data/noise/music" / name, RATE)[0, : 20 * RATE])
        > -3
    )


@pytest.mark.parametrize("model", ["default", "ace-environment"])
def test_40_db_softer_gives_the_same_scaled_also_around_a_silence(model):
    x = np.r_[noisy_speech(2), np.zeros(RATE, np.float32), noisy_speech(2)]
    loud, soft = (
        load(model).process(x * gain, RATE, input_gain_db=0).enhanced for gain in (1, 0.01)
    )
    assert decibels(soft * 100 - loud, loud) < -40


@pytest.mark.parametrize("mics", ["LF", "LF,RF,LR,RR"])
def test_the_first_moments_do_not_depend_on_the_level(mics):
    x = read_audio(TALKERS_CLIP, RATE)[: mics.count(",") + 1, RATE : 2 * RATE]
    loud, soft = (
        load("default", mics=mics).process(x * gain, RATE, input_gain_db=0).enhanced
        for gain in (1, 0.01)
    )
    assert decibels(soft * 100 - loud, loud) < -80


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("level_db", [-20, -35, -50])
def test_clean_speech_keeps_its_energy(sentence, model, level_db):
    x = sentence * 10 ** ((level_db + 26) / 20)
    assert abs(decibels(load(model).process(x, RATE).enhanced, x)) < 3


def test_the_default_is_as_good_after_a_long_silence():
    x = noisy_speech(5)
    fresh = load("default").process(x, RATE).enhanced
    later = load("default").process(np.r_[x, np.zeros(4096 * 500), x], RATE).enhanced[-len(x) :]
    # The first moments may differ: a sound out of silence is taken for speech.
    assert decibels((later - fresh)[RATE:], fresh[RATE:]) < -15


@pytest.mark.parametrize("padding", [300, 1500, 40000])
def test_noise_that_begins_out_of_digital_silence_is_suppressed_as_well(padding):
    noise = hiss(3 * RATE)
    out = load("default").process(np.pad(noise, (padding, 0)), RATE).enhanced
    assert decibels(out[padding + RATE // 2 :], noise[RATE // 2 :]) < -20


def test_a_change_of_scene_is_followed_within_2_s_without_flicker(shared, sentence):
    street = read_audio(shared / "data/noise/street/fs44796_city.ogg", RATE)[0]
    noisy = sentence + looped(street, 0, len(sentence)) * 0.03 / street.std()
    out = load("default").process(np.r_[sentence, noisy, sentence], RATE)
    leaders = out.scene.argmax(0).reshape(3, -1)
    for stretch, expected in zip(leaders, ["speech", "speech_noise", "speech"], strict=True):
        assert {out.scenes[n] for n in stretch[2 * 250 :]} == {expected}


def test_the_scene_can_be_set_by_hand():
    x = noisy_speech()
    told = load("default").process(x, RATE, scene="music")
    assert (told.scene[told.scenes.index("music")] == 1).all()
    assert (
        decibels(told.enhanced[4000:10000], load("default").process(x, RATE).enhanced[4000:10000])
        > 6
    )


def test_the_shipped_program_is_the_file_that_users_copy():
    assert ci.load(program=CONF / "program/default.yaml").program == load("default").program
    assert load("default").scenes[5:] == ["music", "silence", "wind"]


@pytest.mark.parametrize("spread", [1, 0])
@pytest.mark.parametrize("hz", [50, 60, 100, 120])
def test_mains_hum_falls(hz, spread):
    buzz = sum(np.sin(2 * np.pi * n * hz * TIME_S + spread * n * n) / n for n in range(1, 40)) / 30
    out = load("default").process(buzz, RATE).enhanced
    assert decibels(out[2 * RATE :], buzz[2 * RATE :]) < -10


@pytest.mark.parametrize(
    "noise", ["street/fs44796_city.ogg", "restaurant/fs321626_cafe_murmur.ogg"]
)
def test_music_that_follows_noise_is_named_within_2_s(shared, noise):
    parts = [
        read_audio(shared / "data/noise" / name, RATE)[0, 5 * RATE : 9 * RATE]
        for name in (noise, "music/manolo_camp-morning_coffee.flac")
    ]
    out = load("default").process(np.concatenate([0.05 * x / x.std() for x in parts]), RATE)
    assert {out.scenes[n] for n in out.scene[:, 6 * 250 :].argmax(0)} == {"music"}


def test_wind_is_named():
    out = load("default").process(0.05 * wind(np.random.default_rng(0), 1, 3 * RATE, RATE), RATE)
    assert out.scenes[out.scene[:, -1].argmax()] == "wind"


def test_a_noisy_ear_does_not_spoil_a_clean_one(shared, sentence):
    cafe = read_audio(shared / "data/noise/restaurant/fs321626_cafe_murmur.ogg", RATE)[0]
    noisy = sentence / 3 + looped(cafe, 0, len(sentence)) * 0.05 / cafe.std()
    left, right = load("default").process(np.stack([sentence, noisy]), RATE).enhanced
    assert stoi(sentence, left, RATE, extended=True) > 0.97
    assert decibels(right - sentence / 3, noisy - sentence / 3) < -3


def test_four_microphones_focus_by_themselves_and_turn_the_others_down():
    """In the demo's clip two talk from the sides, and a third begins ahead after 1.2 s."""
    audio, four = read_audio(TALKERS_CLIP, RATE), load("default", mics="LF,RF,LR,RR")
    _, focus, _ = four.process(audio, RATE).program
    assert focus[:250].mean() < 0.3 and focus[500:1250].mean() > 0.8
    others = audio[:, : int(1.1 * RATE)]
    wide, narrow = (four.process(others, RATE, focus=each).enhanced for each in (0, 1))
    assert decibels(wide, others[:2]) > -6 and decibels(narrow, wide) < -10
