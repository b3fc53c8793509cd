"""Post-ops as the steps that C++ kernels apply."""

from tunery.native.params.steps import ActivationAlgorithm, ActivationParams, Combine, StepParams
from tunery.primitives.attributes import Activation, Binary, PostOp


def activation_params(algorithm: str, alpha: float, beta: float, scale: float = 1) -> ActivationParams:
    if algorithm == "linear" and beta == 0:
        beta = -0.0  # Adding this changes nothing, whereas a positive zero would take the sign off a product of zero.
    return ActivationParams(algorithm=ActivationAlgorithm[algorithm], alpha=alpha, beta=beta, scale=scale)


def step_params(post_op: PostOp) -> StepParams:
    if isinstance(post_op, Activation):
        return StepParams(activation=activation_params(post_op.algorithm, post_op.alpha, post_op.beta, post_op.scale))
    if isinstance(post_op, Binary):
        return StepParams(combine=Combine[post_op.algorithm])
    return StepParams(combine=Combine.sum, scale=post_op.scale, zero_point=post_op.zero_point)
