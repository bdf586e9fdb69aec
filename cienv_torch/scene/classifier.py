"""Features, a scorer and a vote, for one or two microphones."""

from collections.abc import Callable, Sequence

from torch import Tensor, nn

from ..dsp.bands import SIGNAL_POWER
from ..dsp.control import Every
from ..dsp.stage import State, sizes, winner
from ..errors import InputError
from .scorer import Scorer
from .vad import VAD
from .vote import MajorityVote

FUSIONS = ("none", "feature", "decision")
_TIE_BREAK = 1e-3  # This much of a vote follows the scores, which settles ties.


class Fusion(nn.Module):
    """Features (batch, microphones, size, frames) to votes (batch, classes, frames).

    ``none`` has one scorer, which hears each microphone in turn. ``feature`` has one for a single
    microphone and one for both, joined. ``decision`` has one for the left and one for the right.
    """

    def __init__(self, scorer: Callable[..., Scorer], size: int, classes: int, kind: str) -> None:
        super().__init__()
        if kind not in FUSIONS:
            raise InputError(f"fusion must be one of {', '.join(FUSIONS)}, not {kind!r}")
        self.kind = kind
        widths = {"none": [size], "feature": [size, 2 * size], "decision": [size, size]}[kind]
        self.scorers = nn.ModuleList(scorer(size=width, classes=classes) for width in widths)

    def views(self, features: Tensor) -> list[tuple[int, Tensor]]:
        """Which scorer gets which (batch, size, frames)."""
        batch, microphones, size = sizes(features, 3)
        if microphones == 2 and self.kind == "feature":
            return [(1, features.reshape(batch, 2 * size, -1))]
        return [(m if self.kind == "decision" else 0, features[:, m]) for m in range(microphones)]

    def forward(self, features: Tensor, state: State = None) -> tuple[Tensor, State]:
        scores = [self.scorers[number](x)[0] for number, x in self.views(features)]
        votes = sum((winner(each) for each in scores[1:]), winner(scores[0]))
        return votes + _TIE_BREAK * sum(scores[1:], scores[0]).softmax(1), None


class Voter(nn.Module):
    """Whole frames of audio to each class's share of the vote."""

    def __init__(
        self,
        features: nn.Module,
        step_samples: int,
        vad: VAD | None,
        fusion: Fusion,
        vote: MajorityVote,
    ) -> None:
        super().__init__()
        self.features, self.vad, self.fusion, self.vote = features, vad, fusion, vote
        self.step_samples = step_samples

    def observe(self, audio: Tensor, state: State = None) -> tuple[tuple[Tensor, Tensor], State]:
        """The features, and 1 where a frame may vote: it has sound, and no speech for the VAD."""
        feature_state, vad_state = state or (None, None)
        features, feature_state = self.features(audio, feature_state)
        frames = audio.reshape(*sizes(audio, 2), -1, self.step_samples)
        counts = ((frames * frames).mean(-1).amax(1, keepdim=True) > SIGNAL_POWER).to(audio.dtype)
        if self.vad is not None:
            speech, vad_state = self.vad(audio, vad_state)
            counts = counts * (1 - speech)
        return (features, counts), (feature_state, vad_state)

    def forward(self, audio: Tensor, state: State = None) -> tuple[Tensor, State]:
        observe_state, vote_state = state or (None, None)
        (features, counts), observe_state = self.observe(audio, observe_state)
        shares, vote_state = self.vote((self.fusion(features)[0], counts), vote_state)
        return shares, (observe_state, vote_state)


class FeatureClassifier(Every):
    """Audio to (batch, scenes, hops). Any features go with any scorer.

    ``features`` builds a stage with ``size`` and ``step_samples`` that gives (batch, channels,
    size, frames). With ``noise_only``, the last decision holds while the VAD hears speech.
    """

    def __init__(
        self,
        sample_rate: int,
        hop_samples: int,
        scenes: Sequence[str],
        features: Callable[..., nn.Module],
        scorer: Callable[..., Scorer],
        fusion: str = "none",
        vote_frames: int = 20,
        noise_only: bool = False,
    ) -> None:
        step, size = (int(getattr(features(), key)) for key in ("step_samples", "size"))
        if step % hop_samples or vote_frames < 1:
            raise InputError("a classifier's step must be whole hops, and vote_frames at least 1")
        voter = Voter(
            features(call_samples=step),
            step,
            VAD(sample_rate, step) if noise_only else None,
            Fusion(scorer, size, len(scenes), fusion),
            MajorityVote(len(scenes), vote_frames),
        )
        super().__init__(voter, step // hop_samples, hop_samples)
