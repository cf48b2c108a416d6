"""Without faults, sim is a correct device."""

import copy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torchcts_sim
from torch.nn import functional
from torch.testing import assert_close


def test_opinfo_samples_give_cpus_results(sim_environment):
    command = [sys.executable, "-m", "tests.sim.opinfo_parity", "--samples=2", "float32", "int64"]
    done = subprocess.run(
        command, cwd=Path(__file__).parents[2], env=sim_environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_kernels_see_strides_offsets_and_aliases():
    base = torch.zeros(4, 6, device="sim")
    window = base[1:, ::2].t()
    assert window.add_(1) is window
    expected = torch.zeros(4, 6)
    expected[1:, ::2] = 1
    assert_close(base.cpu(), expected)
    assert (window.stride(), window.storage_offset()) == ((2, 6), 6)
    assert window.unfold(0, 2, 1).untyped_storage().data_ptr() == base.data_ptr()
    assert base.t().exp().stride() == (1, 6)


def test_lazy_bits_reach_kernels_and_copies():
    matrix = torch.randn(3, 3, dtype=torch.complex64)
    on_sim = matrix.to("sim")
    assert_close(torch.mm(on_sim.mH, on_sim).cpu(), torch.mm(matrix.mH, matrix))
    on_sim.conj().copy_(matrix)
    assert_close(on_sim.cpu(), matrix.conj().resolve_conj())


def test_resizes_and_set_are_carried_back():
    out = torch.empty(0, device="sim:1")
    torch.cumsum(torch.ones(5, 7, device="sim:1"), 0, out=out)
    assert (out.shape, out.device) == ((5, 7), torch.device("sim:1"))
    view = out[0]
    out.resize_(1000)[:7] += 1
    assert view.tolist() == [2] * 7
    other = torch.empty(0, device="sim:1").set_(out.untyped_storage(), 7, (2,), (7,))
    assert other.tolist() == [2, 3]
    assert other.data_ptr() == out[7:].data_ptr()


def test_fresh_memory_is_zero_and_freed_blocks_are_reused():
    torch.sim.empty_cache()
    before = torch.sim.memory_allocated()
    block = torch.empty(1024, device="sim")
    assert block.cpu().count_nonzero() == 0
    assert torch.sim.memory_allocated() == before + 4096
    block.fill_(7)
    del block
    assert torch.sim.memory_allocated() == before
    assert torch.empty(1024, device="sim").tolist() == [7] * 1024


def test_two_devices():
    assert torch.sim.device_count() == 2
    with torch.sim.device(1):
        assert torch.ones(1, device="sim").device == torch.device("sim:1")
    assert torch.ones(1, device="sim").to("sim:1").neg().device == torch.device("sim:1")
    assert torch.sim.current_device() == 0
    with pytest.raises(RuntimeError, match="no device sim:2"):
        torch.ones(1, device="sim:2")


@pytest.mark.parametrize("other", ["cpu", "sim:1"])
def test_mixed_devices_are_rejected(other):
    here, there = torch.ones(2, device="sim:0"), torch.ones(2, device=other)
    for mixed in (lambda: here + there, lambda: there + here, lambda: torch.neg(here, out=there)):
        with pytest.raises(RuntimeError, match="same device"):
            mixed()


def test_scalars_and_indices_may_stay_on_the_host():
    values = torch.arange(4.0, device="sim")
    assert (torch.tensor(2.0) * values)[torch.tensor([3, 1])].tolist() == [6, 2]


@pytest.mark.parametrize(
    "draw",
    [
        lambda: torch.randn(50, device="sim"),
        lambda: functional.dropout(torch.ones(50, device="sim")),
    ],
)
def test_random_operators_use_sims_generator(draw):
    torch.manual_seed(3)
    cpu_state, sim_state = torch.get_rng_state(), torch.sim.get_rng_state()
    first, second = draw(), draw()
    assert not first.equal(second)
    assert torch.get_rng_state().equal(cpu_state)
    torch.sim.set_rng_state(sim_state)
    assert draw().equal(first)


def test_a_passed_generator_is_used_and_must_be_sims():
    generator = torch.Generator("sim").manual_seed(5)
    expected = torch.rand(9, generator=torch.Generator().manual_seed(5))
    assert_close(torch.rand(9, device="sim", generator=generator).cpu(), expected)
    with pytest.raises(RuntimeError, match="needs a sim generator"):
        torch.rand(9, device="sim", generator=torch.Generator())


def test_streams_events_and_pinned_memory():
    side = torch.Stream("sim")
    with side:
        assert torch.sim.current_stream() == side
        event = side.record_event()
    event.synchronize()
    torch.sim.synchronize()
    assert torch.sim.current_stream() != side
    assert torch.ones(3).pin_memory()[1:].is_pinned()
    assert not torch.ones(3).is_pinned()


class Attention(torch.nn.Linear):
    def forward(self, x):
        return functional.scaled_dot_product_attention(super().forward(x), x, x, is_causal=True)


@pytest.mark.parametrize(
    ("module", "shape", "kernel"),
    [
        (torch.nn.LSTM(4, 5, 2, bidirectional=True), (3, 2, 4), "_thnn_fused_lstm_cell"),
        (torch.nn.LSTM(4, 5, bias=False), (3, 2, 4), "_thnn_fused_lstm_cell_backward_impl"),
        (torch.nn.GRU(4, 5, 2), (3, 2, 4), "_thnn_fused_gru_cell_backward"),
        (torch.nn.ConvTranspose2d(4, 6, 3, groups=2), (2, 4, 5, 5), "convolution_overrideable"),
        (Attention(8, 8), (2, 3, 5, 8), "_scaled_dot_product_fused_attention_overrideable"),
    ],
)
def test_kernels_that_only_devices_have(module, shape, kernel):
    data = torch.randn(shape)

    def step(device):
        placed = copy.deepcopy(module).to(device)
        result = placed(data.to(device))
        result = result[0] if isinstance(result, tuple) else result
        return [result, *torch.autograd.grad(result.sin().sum(), list(placed.parameters()))]

    assert_close(step("sim"), step("cpu"), check_device=False, rtol=1e-4, atol=1e-4)
    torchcts_sim.set_faults(f"missing:{kernel}")
    with pytest.raises(NotImplementedError, match=kernel):
        step("sim")
