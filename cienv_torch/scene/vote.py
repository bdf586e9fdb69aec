"""Steadying decisions over time."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..dsp.control import Scan
from ..dsp.stage import State, constant, winner


class _Ballot(nn.Module):
    def __init__(self, scenes: int, length: int) -> None:
        super().__init__()
        self.scenes, self.length = scenes, length

    def forward(self, x: Tensor, box: Tensor) -> tuple[Tensor, Tensor]:
        vote, counts = x.split([self.scenes, 1], 1)
        box = box + counts * (torch.cat([box[:, self.scenes :], vote], 1) - box)
        return box.reshape(-1, self.length, self.scenes).sum(1), box


class MajorityVote(nn.Module):
    """Each scene's share of the last ``length`` votes that counted.

    Takes ``(votes, counts)``: (batch, scenes, frames), and (batch, 1, frames) with 1 where a frame
    may vote. While none may, the result holds. Before the first vote all scenes are equal.
    """

    def __init__(self, scenes: int, length: int) -> None:
        super().__init__()
        self.tally = Scan(_Ballot(scenes, length), scenes * length)

    def forward(self, x: tuple[Tensor, Tensor], state: State = None) -> tuple[Tensor, State]:
        tally, state = self.tally(torch.cat(x, 1), state)
        tally = tally + 1e-6
        return tally / tally.sum(1, keepdim=True), state


class _Lead(nn.Module):
    def __init__(self, keep: Sequence[float], margin: float) -> None:
        super().__init__()
        self.scenes, self.keep, self.margin = len(keep), constant(keep), margin

    def forward(self, x: Tensor, carry: Tensor) -> tuple[Tensor, Tensor]:
        evidence, leader = carry.split(self.scenes, 1)
        evidence = self.keep * evidence + x
        share = evidence / evidence.sum(1, keepdim=True)
        leader = winner(share + self.margin * leader).detach()
        return (share + self.margin * leader) / (1 + self.margin), torch.cat([evidence, leader], 1)


class Hysteresis(Scan):
    """Smooths probabilities, and favours the leading scene until another is ``margin`` ahead.

    ``keep`` is the share of each scene's evidence that lasts from one frame to the next.
    """

    def __init__(self, keep: Sequence[float], margin: float) -> None:
        super().__init__(_Lead(keep, margin), 2 * len(keep))
