"""Launch plans against the limits of real GPUs."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from absa_kernels.ops.recurrent.cell import GRU, LSTM
from tests.kernels.cuda.emulation import GPUS, plans, rounds

WIDEST = {  # as docs/gpu.md lists them
    torch.float32: {"T4": 320, "RTX 4090": 700, "A100": 864, "H100": 1116},
    torch.float16: {"T4": 320, "RTX 4090": 1664, "A100": 1728, "H100": 2112},
}
REGISTER_BYTES = 8 * 4 * 16  # that hold weights, in each thread


@pytest.mark.parametrize("name", GPUS)
@settings(max_examples=150)
@given(
    data=st.data(),
    sentences=st.integers(0, 300) | st.integers(0, 2**31),
    directions=st.integers(1, 2),
    blocks=st.integers(1, 2),
    dtype=st.sampled_from(list(WIDEST)),
    cell=st.sampled_from([LSTM, GRU]),
)
def test_a_plan_fits_its_gpu_and_covers_its_problem(
    emulate, name, data, sentences, directions, blocks, dtype, cell
):
    gpu = GPUS[name]._replace(blocks=blocks)
    hidden = data.draw(st.integers(1, WIDEST[dtype][name]))
    with emulate(gpu):
        forward, backward = plans(sentences, hidden, directions, dtype, cell)
    for plan in forward, backward:
        resident = min(blocks, gpu.shared_bytes_total // (plan.shared_bytes + gpu.reserved_bytes))
        assert 0 < plan.teams * plan.slices <= resident * gpu.multiprocessors
        assert plan.shared_bytes <= gpu.shared_bytes
        weights = cell.gates * plan.units * hidden
        if plan.tensor_cores:
            assert 2 * weights <= REGISTER_BYTES * plan.threads + 16 * plan.staged
        else:
            assert 4 * weights <= 16 * plan.staged

        assert (plan.slices - 1) * plan.units < hidden <= plan.slices * plan.units
        assert (plan.groups - 1) * plan.group < max(sentences, 1) <= plan.groups * plan.group
        assert max(plan.group, plan.parts) * plan.units <= plan.threads <= gpu.threads
        assert 4 * plan.inbox >= plan.group * hidden
        if plan.clustered:
            assert plan.slices <= (gpu.neighbours if gpu.architecture >= 90 else 1)
            assert 16 * (plan.mail + 2 * plan.inbox) <= plan.shared_bytes
        else:
            assert plan.flags >= plan.inboxes * 2 * plan.inbox
            assert 4 * (plan.team_workspace - plan.flags) >= plan.slices
    bias_sums = 4 * (backward.workspace - backward.teams * backward.team_workspace)
    assert bias_sums >= sentences * directions * 2 * cell.gates * hidden


@pytest.mark.parametrize("name", GPUS)
@pytest.mark.parametrize("dtype", WIDEST, ids=str)
def test_the_widest_layer(emulate, name, dtype):
    widest = WIDEST[dtype][name]
    with emulate(GPUS[name]):
        for hidden, fits in (widest, True), (widest + 1, False), (50_000, False):
            assert all(plan.teams for plan in plans(25, hidden, 2, dtype)) == fits


@pytest.mark.parametrize("name", GPUS)
def test_the_papers_shapes_take_one_round_on_most_of_the_gpu(emulate, name):
    with emulate(GPUS[name]):
        for plan in *plans(25, 300, 1), *plans(64, 50, 2):
            assert rounds(plan) == 1
            assert plan.teams * plan.slices > GPUS[name].multiprocessors / 2
