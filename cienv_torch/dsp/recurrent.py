"""An LSTM with its state in the stages' form."""

from torch import Tensor, nn

from .stage import State


class LSTM(nn.Module):
    """Runs along the first axis of (frames, batch, groups, inputs), each group on its own."""

    def __init__(self, inputs: int, units: int) -> None:
        super().__init__()
        self.units = units
        self.cell = nn.LSTM(inputs, units)
        # Forget gates start from short to long memories, so that both are there to be learnt.
        forget = self.cell.get_parameter("bias_hh_l0").data[units : 2 * units]
        nn.init.uniform_(forget, 0.0, 3.0)

    def forward(self, x: Tensor, state: State = None) -> tuple[Tensor, State]:
        batch, groups, inputs = (int(size) for size in x.shape[1:])
        if state is not None:
            state = tuple(part.reshape(1, batch * groups, self.units) for part in state)
        y, state = self.cell(x.reshape(-1, batch * groups, inputs), state)
        state = tuple(part.reshape(batch, -1).to(self.cell.weight_hh_l0.dtype) for part in state)  # type: ignore[arg-type]
        return y.reshape(-1, batch, groups, self.units), state
