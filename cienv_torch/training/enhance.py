"""Training a suppressor, and a neural classifier with it, by gradient descent."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map

from ..chain import Chain
from ..data.source import Batch
from ..dsp.stage import State
from ..errors import InputError
from ..models.registry import Spec
from ..scene.classifier import FeatureClassifier
from ..scene.neural import SceneNetwork
from .losses import EnhancementLoss
from .optimiser import make_optimiser, rate_factor
from .task import GAIN, Task

SETTLE_S = 0.4  # A classifier is hardly blamed for this long after a scene begins.
PAUSE_EVERY_STEPS = 16
NO_TARGET_WEIGHT = 0.25  # Of noise alone, where muting everything is too easy a gain.


class Enhance(Task):
    """The suppressor follows the classifier as it would in use, mistakes included.

    ``told_share`` of the items get the true scene instead, which teaches it to obey an override.
    ``carried_share`` start from the last batch's state: a sudden change of scene, in a stream
    that has been running, and of level by ``level_spread_db``.
    """

    def __init__(
        self,
        chain: Chain,
        spec: Spec,
        labels: list[str],
        loss: dict[str, float],
        lr: float,
        weight_decay: float,
        decay_share: float,
        told_share: float,
        carried_share: float,
        level_spread_db: float,
    ) -> None:
        super().__init__(chain, spec, labels)
        if chain.suppressor is None or not list(chain.suppressor.parameters()):
            raise InputError("this model has no suppressor with weights to train")
        self.loss = EnhancementLoss(chain.sample_rate, loss)
        self.lr, self.weight_decay, self.decay_share = lr, weight_decay, decay_share
        self.told_share, self.carried_share = told_share, carried_share
        self.level_spread_db = level_spread_db
        self._state: State = None
        self._logits: Tensor | None = None

    def configure_optimizers(self) -> Any:
        optimiser = make_optimiser(self.chain, self.lr, self.weight_decay)
        # Lightning's own estimate would start the loader before a resumed run knows its step.
        trainer: Any = self.trainer
        limits = trainer.max_steps, (trainer.max_epochs or -1) * trainer.datamodule.epoch_steps()
        steps = min((limit for limit in limits if limit > 0), default=10**9)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimiser, lambda step: rate_factor(step, steps, self.decay_share)
        )
        return [optimiser], [{"scheduler": schedule, "interval": "step"}]

    def on_fit_start(self) -> None:
        # The loss wants the network's own logits, from before they are smoothed over time.
        for module in self.chain.modules():
            if isinstance(module, SceneNetwork):
                module.register_forward_hook(self._keep_logits)

    def _keep_logits(self, _: nn.Module, __: Any, out: tuple[Tensor, State]) -> None:
        self._logits = out[0][:, :-1]  # The last scene, silence, is decided by rule.

    def _scene_loss(self, logits: Tensor, truth: Tensor, batch: Batch) -> Tensor:
        frames, samples = logits.shape[-1], batch["noisy"].shape[-1]
        position = torch.arange(frames, device=self.device) * (samples / frames)
        onset = batch["onset"][:, None] if "onset" in batch else 0
        weight = ((position - onset) / (SETTLE_S * self.chain.sample_rate) - 1).clamp(0.1, 1)
        wrong = nn.functional.cross_entropy(
            logits,
            truth[:, None].expand(-1, frames),
            reduction="none",
            ignore_index=-1,
        )
        return (wrong * weight).mean()

    def _after_pause(self, like: Tensor, scenes_long: int, dice: torch.Generator) -> State:
        """The state after a silence, digital or faint, which no short scene would reach."""
        levels = torch.rand(len(like), 1, 1, generator=dice)
        hiss = torch.randn(*like.shape[:2], scenes_long * like.shape[2], generator=dice)
        pause = (hiss * 10 ** (-2 - 4 * levels) * (levels < 0.6)).to(like)
        scene_state, enhance_state = self._state
        # Weights cast without gradients must not stay in autocast's cache for the real step.
        kind = self.device.type
        uncached = torch.autocast(
            kind, enabled=torch.is_autocast_enabled(kind), cache_enabled=False
        )
        with torch.no_grad(), uncached:
            scene, scene_state = self.chain.recognise(pause * GAIN, scene_state, torch.tensor(-1))
            return scene_state, self.chain.enhance(pause, scene, enhance_state)[1]

    def _starting_state(self, batch_idx: int, like: Tensor, dice: torch.Generator) -> State:
        """Zeros for some items, and for the others what the last batch left."""
        if not batch_idx:
            return None, None
        state, share = self._state, self.carried_share
        pauses, since_pause = divmod(batch_idx, PAUSE_EVERY_STEPS)
        if share and not since_pause:
            state, share = self._after_pause(like, 1 + pauses % 3, dice), 1.0
        carried = (torch.rand(len(like), generator=dice) < share).to(self.device)

        def carry(part: Tensor | None) -> Tensor | None:
            if part is None or part.dim() == 0:
                return part
            rows = carried.repeat_interleave(len(part) // len(like))
            return part.detach() * rows.reshape(-1, *[1] * (part.dim() - 1))

        return tree_map(carry, state)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        items = len(batch["noisy"])
        dice = torch.Generator().manual_seed(self.global_step * 1000 + self.global_rank)
        level = (10 ** (self.level_spread_db / 20 * torch.randn(items, 1, 1, generator=dice))).to(
            self.device
        )
        noisy = batch["noisy"] * level
        scene_state, enhance_state = self._starting_state(batch_idx, noisy, dice)
        scene, scene_state = self.chain.recognise(noisy * GAIN, scene_state, torch.tensor(-1))
        truth, terms = self.scene_of(batch), {}
        # A feature classifier has a task of its own.
        if (
            scene.requires_grad
            and "label" in batch
            and not isinstance(self.chain.classifier, FeatureClassifier)
        ):
            logits = (scene + 1e-6).log() if self._logits is None else self._logits
            terms["scene"] = self._scene_loss(logits, truth, batch)
        told = (torch.rand(items, generator=dice).to(self.device) < self.told_share) & (truth >= 0)
        true_scene = self.chain.scene_numbers == truth[:, None, None]
        scene = torch.where(told[:, None, None], true_scene, scene.detach())
        enhanced, enhance_state = self.chain.enhance(noisy, scene, enhance_state)
        self._state = scene_state, enhance_state

        estimate, target = self.aligned(enhanced / level, batch["clean"])
        weight = torch.where(target.flatten(1).any(1), 1.0, NO_TARGET_WEIGHT)
        speech = batch.get("speech", torch.ones_like(weight))
        kept = batch["kept"][..., : target.shape[-1]] if "kept" in batch else None
        terms |= {
            k: (v * weight).mean() for k, v in self.loss(estimate, target, speech, kept).items()
        }
        logged = {f"train/{name}": term for name, term in terms.items()}
        self.log_dict(logged, on_step=False, on_epoch=True, batch_size=items, sync_dist=True)
        return torch.stack(list(terms.values())).sum()
