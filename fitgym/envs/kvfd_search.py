"""`KVFDSearch-v0`: `KVFDFit-v0` with no network, on whitened steps."""

from typing import Any, ClassVar

from fitgym.envs.kvfd_fit import KVFDFitEnv, KVFDFitVectorEnv


class KVFDSearchEnv(KVFDFitEnv):
    """Find the viscoelastic parameters `[E0, alpha, tau]` behind a noisy curve, rewarded by the fit alone.

    Good fits lie along a narrow valley, and the steps shrink whenever the fit fails to improve. The move that fits
    best now often leaves steps too short to travel the valley, so looking ahead pays.

    ## Actions
    `Discrete(8)`. Bit `i` of the action gives the sign of a move along axis `i` of the local Jacobian, strongest
    first. Each axis changes the curve by the same length, the stride, which grows by 1.3 after a gain and otherwise
    halves.

    ## Observations
    Those of `KVFDFit-v0`, and the stride: 22 float32 values.

    ## Reward
    `-log10(RMS residual / RMS curve) / 10`, clipped to [0, 1].

    ## Start and end
    The truth and the start are drawn independently from the prior. Episodes are truncated after 300 steps.

    ## Measure
    `info["box_error"]`, the RMS error of the parameters as shares of the prior's ranges.

    ## Arguments
    `test`, `prior`, `noise`, `noise_level`, `start` and `curve`, as in `KVFDFit-v0`, whose reset options it also takes.
    """

    fixed_settings: ClassVar[dict[str, Any]] = {"reward": "curve", "steps": "whitened", "networks": None}


class KVFDSearchVectorEnv(KVFDFitVectorEnv):
    """Many `KVFDSearchEnv`s, stepped as arrays."""

    single = KVFDSearchEnv
