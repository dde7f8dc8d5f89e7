from absa_kernels.core.op import OPS


def forget_plans():
    for op in OPS.values():
        op.planner.known.clear()
        op.replays.clear()
        op.shortcuts.clear()
