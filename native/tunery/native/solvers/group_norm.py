"""Group normalization."""

from tunery.native.params.dtype import DType
from tunery.native.params.group_norm import GroupNormParams
from tunery.native.plan import slots
from tunery.native.post_ops import step_params
from tunery.native.solver import Plan, Solver, Space, thread_counts
from tunery.native.solvers.norm import norm_slots
from tunery.native.solvers.streaming import channel_view, default_threads, padded_plan
from tunery.primitives.group_norm import GroupNorm
from tunery.primitives.results import Config
from tunery.primitives.target import Target


class GroupNormSolver(Solver[GroupNorm]):
    """`split` says what the threads share out: the groups of all images, or each image's positions."""

    id = "group_norm"
    problem_type = GroupNorm

    def space(self, problem: GroupNorm, target: Target) -> Space:
        return {"threads": thread_counts(target), "split": ("groups", "positions")}

    def default(self, problem: GroupNorm, target: Target) -> Config:
        threads = default_threads(problem, target, effort=4 if problem.post_ops else 2)
        view = channel_view(problem.shape, problem.layout)
        # Where channels are last, some of an image's groups are many short runs, so only whole images count.
        units = view.batch * min(problem.groups, -(-view.channels // view.block))
        balanced = -units % threads <= units / 8 or view.positions < threads
        return {"threads": threads, "split": "groups" if balanced else "positions"}

    def plan(self, problem: GroupNorm, target: Target, config: Config) -> Plan:
        params = GroupNormParams(
            threads=int(config["threads"]),
            dst=slots(problem)["dst"],
            slots=norm_slots(problem),
            view=channel_view(problem.shape, problem.layout),
            groups=problem.groups,
            src_type=DType[problem.src_type],
            dst_type=DType[problem.dst_type],
            global_stats=problem.global_stats,
            epsilon=problem.epsilon,
            activations=[step.activation for step in map(step_params, problem.post_ops) if step.activation],
            split_positions=config["split"] == "positions",
        )
        return padded_plan(problem, target, params)
