"""The hyperparameters of Med2Vec. A method is a preset of them."""

from dataclasses import dataclass
from typing import Any

from ...errors import InputError, check_limit, check_minimum

MAX_VECTOR_SIZE = MAX_WINDOW = 100_000


@dataclass(frozen=True, kw_only=True)
class Settings:
    """All fields are saved, so changing a preset does not affect saved models."""

    method: str
    code_size: int
    visit_size: int
    window: int
    seed: int | None
    #: Normalize the code softmax over every code in training, not only over the batch's codes.
    exact: bool
    #: The weight of a code's description in its vector; 0 disables descriptions.
    beta: float
    #: Add log frequencies to the code softmax, and exclude a code from its own softmax.
    frequency_offsets: bool
    #: Clip the code table at zero after each step, and subtract each code vector's mean.
    sparse: bool
    l2: float
    #: A visit with no neighbor predicts the groups of one masked code from its other codes.
    masking: bool = False
    #: The weight, per unit, of the squared difference between the means of a visit's
    #: pre-activations and of its code layer without the bias.
    drift_penalty: float = 0
    #: The visit layer's input is `log(1 + h)` for the rectified sum `h` of the code vectors.
    log_sums: bool = False
    #: In training, the pairs of a code that is in a larger fraction `f` of the visits are weighted
    #: by `sqrt(subsampling / f)`; 0 disables the weights.
    subsampling: float = 0

    def __post_init__(self) -> None:
        check_minimum(1, code_size=self.code_size, visit_size=self.visit_size, window=self.window)
        check_limit("code_size", self.code_size, MAX_VECTOR_SIZE)
        check_limit("visit_size", self.visit_size, MAX_VECTOR_SIZE)
        check_limit("window", self.window, MAX_WINDOW)
        if not 0 <= self.beta < float("inf"):
            raise InputError(f"beta must be 0 or more, got {self.beta!r}")

    @classmethod
    def from_preset(cls, method: str, **options: Any) -> "Settings":
        """Return the preset `method`, overridden by the `options` that are not None."""
        if method not in _PRESETS:
            raise InputError(f"method must be 'default' or 'paper', got {method!r}")
        preset = _PRESETS[method]
        overrides = {
            name: value
            for name, value in options.items()
            if value is not None or name not in preset
        }
        return cls(method=method, **preset | overrides)


_PRESETS: dict[str, dict[str, Any]] = {
    "paper": {"exact": True, "beta": 0, "frequency_offsets": False, "sparse": False, "l2": 0.001},
    "default": {"exact": False, "beta": 10, "frequency_offsets": True, "sparse": True, "l2": 0}
    | {"masking": True, "drift_penalty": 0.03, "log_sums": True, "subsampling": 3e-4},
}
