"""Each kind of fault changes the result that it should, and leaves the plain call alone."""

import math
import signal
import subprocess
import sys

import pytest
import torch
import torchcts_sim
from torch import cat, tensor, zeros
from torch.nn import functional

NAN, INF = math.nan, math.inf


def ramp(*shape, dtype=torch.float32):
    return torch.arange(1, math.prod(shape) + 1).to(dtype).view(shape)


def outcome(call, device):
    """What a call gives, in a form in which NaN equals NaN and -0.0 differs from 0.0."""
    torch.manual_seed(1)
    try:
        with torch.device(device):
            results = call()
    except (RuntimeError, IndexError):
        return "raises"
    results = results if isinstance(results, list | tuple) else [results]
    return [(r.dtype, r.shape, repr(r.tolist())) if torch.is_tensor(r) else r for r in results]


def neg_into(base, view):
    """Negates into a view of `base`, and gives all of `base`."""
    target = view(base)
    torch.neg(ramp(*target.shape), out=target)
    return base


def input_after(operator):
    values = ramp(3)
    operator(values)
    return values


def shares_memory(operator):
    values = ramp(2, 3)
    return operator(values).data_ptr() == values.data_ptr()


def gradient(values):
    values.requires_grad_()
    return torch.autograd.grad(values.tanh(), values, ramp(*reversed(values.shape)).t())


def reseeded():
    torch.manual_seed(2)
    return torch.rand(4)


def with_generator():
    return torch.rand(4, generator=torch.Generator(zeros(0).device).manual_seed(9))


def spread_over(stride):
    return torch.empty_strided([2], [stride], dtype=torch.uint8).fill_(1).neg()


def add_at(*positions):
    return zeros(3).index_add(0, tensor(positions), ramp(len(positions)))


def add_at_beta_zero(value):
    return torch.addmm(torch.full([2, 2], value), ramp(2, 2), ramp(2, 2), beta=0)


def add_to_itself(as_out):
    values = ramp(3)
    return torch.add(values, ramp(3), out=values if as_out else zeros(3))


def channels_last(values):
    return values.contiguous(memory_format=torch.channels_last)


# fault: (a call that it leaves alone, a call that it changes)
FAULTS = {
    "wrong_value:aten::sin": (lambda: ramp(3).cos(), lambda: ramp(3).sin()),
    "wrong_value:add.out": (lambda: ramp(3) + 1, lambda: torch.add(ramp(3), 1, out=zeros(3))),
    "wrong_value:equal": (lambda: ramp(3).eq(1), lambda: ramp(3).equal(ramp(3))),
    "wrong_dtype:sin": (lambda: ramp(3).sin_(), lambda: ramp(3).sin()),
    "wrong_shape:abs": (lambda: ramp(3).neg(), lambda: ramp(3).abs()),
    "missing:mm": (lambda: torch.addmm(*ramp(3, 2, 2)), lambda: torch.mm(*ramp(2, 2, 2))),
    # CPU's mean calls sum, but that inner call is not sim's.
    "raise:sum": (lambda: ramp(3).mean(), lambda: ramp(3).sum()),
    "missing_check:mm": (lambda: ramp(2, 3) @ ramp(3, 2), lambda: ramp(2, 3) @ ramp(2, 3)),
    "unchecked_index:gather": (
        lambda: ramp(3).gather(0, tensor([2])),
        lambda: ramp(3).gather(0, tensor([3])),
    ),
    "input_offset:sub:other": (lambda: ramp(4)[1:] - ramp(3), lambda: ramp(3) - ramp(4)[1:]),
    "misaligned_input:neg": (lambda: -ramp(9)[4:], lambda: -ramp(9)[5:]),
    "output_offset:neg": (
        lambda: neg_into(zeros(4), lambda t: t[:3]),
        lambda: neg_into(zeros(4), lambda t: t[1:]),
    ),
    "input_strides:neg": (lambda: -ramp(3, 3)[1:], lambda: -ramp(2, 3).t()),
    "input_strides:neg_": (lambda: ramp(2, 3).neg_(), lambda: ramp(2, 3).t().neg_()),
    "input_strides:tanh_backward:grad_output": (
        lambda: gradient(zeros(1, 3)),
        lambda: gradient(zeros(2, 3)),
    ),
    "gapped_input:neg": (lambda: -ramp(2, 3).t(), lambda: -ramp(6)[::2]),
    "expanded_input:neg": (lambda: -ramp(6)[::2], lambda: -ramp(3).expand(2, 3)),
    "channels_last:neg": (lambda: -ramp(2, 3, 2, 2).mT, lambda: -channels_last(ramp(2, 3, 2, 2))),
    "output_strides:neg": (
        lambda: neg_into(zeros(2, 3), lambda t: t[1:]),
        lambda: neg_into(zeros(2, 3), torch.t),
    ),
    "partial_broadcast:add": (lambda: ramp(2, 3) + ramp(1, 3), lambda: ramp(2, 3) + ramp(2, 1)),
    "stale_strides:neg": (lambda: -ramp(2, 2), lambda: -ramp(2, 2).t()),
    "conj_bit:mm": (
        lambda: (ramp(2, 2) * 1j) @ (ramp(2, 2) * 1j),
        lambda: (ramp(2, 2) * 1j).conj() @ (ramp(2, 2) * 1j),
    ),
    "neg_bit:clone": (lambda: ramp(3).clone(), lambda: torch._neg_view(ramp(3)).clone()),
    "stray_write:neg": (
        lambda: neg_into(zeros(4), lambda t: t[1:]),
        lambda: neg_into(zeros(4), lambda t: t[:3]),
    ),
    "stray_read:sum": (lambda: ramp(4)[1:].sum(), lambda: ramp(4)[:3].sum()),
    "input_changed:sin": (lambda: ramp(3).sin(), lambda: input_after(torch.sin)),
    "unwritten_output:neg": (
        lambda: torch.neg(ramp(3), out=ramp(3).mul(-1)),
        lambda: torch.neg(ramp(3), out=zeros(3)),
    ),
    "unwritten_zeros:tril": (
        lambda: torch.tril(ramp(2, 2), out=zeros(2, 2)),
        lambda: (ramp(9, 9).exp().numel(), ramp(9, 9).tril(), ramp(9, 9).tril(-3)),
    ),
    "reads_out:neg": (
        lambda: torch.neg(ramp(3), out=ramp(3)),
        lambda: torch.neg(ramp(3), out=torch.full([3], NAN)),
    ),
    "out_not_resized:neg": (
        lambda: torch.neg(ramp(3), out=zeros(0)),
        lambda: torch.neg(ramp(3), out=zeros(5)),
    ),
    "resize_loses_data:resize_": (lambda: ramp(3).resize_(2), lambda: ramp(3).resize_(99)[:3]),
    "view_copied:t": (lambda: ramp(2, 3).t(), lambda: shares_memory(torch.t)),
    "copy_aliased:roll": (
        lambda: shares_memory(lambda t: t.roll(1, 0)),
        lambda: shares_memory(lambda t: t.roll(0, 0)),
    ),
    "aliased_out:add": (lambda: add_to_itself(False), lambda: add_to_itself(True)),
    "tail_unwritten:neg:32": (lambda: [-ramp(31), -ramp(64)], lambda: -ramp(33)),
    "tail_unread:sum": (lambda: ramp(128).sum(), lambda: ramp(65).sum()),
    "padding_wins:amax": (lambda: ramp(65).amax(), lambda: (-ramp(65)).amax()),
    "long_axis:neg:last": (lambda: [-ramp(65536), -ramp(65537, 1)], lambda: -ramp(65537)),
    "index_overflow:neg": (lambda: spread_over(2**30), lambda: spread_over(2**31)),
    "high_rank:neg": (lambda: -ramp(1, 2, 1, 2), lambda: -ramp(1, 2, 1, 2, 1)),
    "empty_input:neg": (lambda: -ramp(1), lambda: -ramp(0)),
    "empty_contraction:mm": (lambda: ramp(0, 2) @ ramp(2, 2), lambda: ramp(2, 0) @ ramp(0, 2)),
    "zero_dim:neg": (lambda: -ramp(1), lambda: -ramp()),
    "list_empty_member:cat": (lambda: cat([ramp(2), ramp(0)]), lambda: cat([ramp(0), ramp(2)])),
    "list_limit:_foreach_neg:32": (
        lambda: torch._foreach_neg(list(ramp(32, 1))),
        lambda: torch._foreach_neg(list(ramp(33, 1))),
    ),
    "two_conditions:cumsum:offset+long": (
        lambda: [ramp(200).cumsum(0), ramp(9)[1:].cumsum(0)],
        lambda: ramp(200)[1:].cumsum(0),
    ),
    "int64_as_int32:neg": (lambda: -tensor([2**31 - 1]), lambda: -tensor([2**32 + 1])),
    "int64_as_float:neg": (lambda: -tensor([2**24]), lambda: -tensor([2**24 + 1])),
    "unsigned_as_signed:amax": (
        lambda: ramp(127, dtype=torch.uint8).amax(),
        lambda: ramp(128, dtype=torch.uint8).amax(),
    ),
    "division_sign:remainder": (lambda: tensor([7]) % 2, lambda: tensor([-7]) % 2),
    "nan_dropped:amax": (lambda: tensor([1, INF]).amax(), lambda: tensor([1, NAN]).amax()),
    "inf_clamped:log": (lambda: tensor([1, NAN]).log(), lambda: tensor([INF]).log()),
    "negative_zero:reciprocal": (lambda: 1 / tensor([0.0]), lambda: 1 / tensor([-0.0])),
    "wrong_promotion:add": (lambda: ramp(1) + tensor([1]), lambda: tensor([1]) + tensor([0.5])),
    "float32_as_float16:neg": (lambda: -tensor([0.1]).double(), lambda: -tensor([0.1])),
    "float64_as_float32:neg": (lambda: -tensor([0.1]), lambda: -tensor([0.1], dtype=float)),
    "narrow_accumulator:sum": (
        lambda: torch.ones(200).bfloat16().sum(),
        lambda: torch.ones(512).bfloat16().sum(),
    ),
    "exp_overflow:_softmax": (lambda: ramp(80).softmax(0), lambda: ramp(90).softmax(0)),
    "cancellation:var": (lambda: ramp(9).var(), lambda: (ramp(9) + 1e4).var()),
    "small_argument:log1p": (lambda: ramp(3).log1p(), lambda: tensor([1e-9]).log1p()),
    "large_argument:sin": (lambda: ramp(99).sin(), lambda: tensor([1e7]).sin()),
    "scalar_truncated:clamp:max": (lambda: ramp(3).clamp(1.5, 2.0), lambda: ramp(3).clamp(1, 2.5)),
    "ignored_argument:add:alpha": (lambda: ramp(3).add(1), lambda: ramp(3).add(1, alpha=2)),
    "stale_scalar:leaky_relu": (
        lambda: functional.leaky_relu(-ramp(3), 0.5),
        lambda: functional.leaky_relu(-ramp(3), 0.5000005),
    ),
    "negative_dim:cumsum": (lambda: ramp(2, 3).cumsum(1), lambda: ramp(2, 3).cumsum(-1)),
    "unsorted_dims:amax": (lambda: ramp(2, 3).amax([0, 1]), lambda: ramp(2, 3).amax([1, 0])),
    "negative_index:index": (lambda: ramp(3)[tensor([2])], lambda: ramp(3)[tensor([-1])]),
    "beta_zero:addmm": (lambda: add_at_beta_zero(5.0), lambda: add_at_beta_zero(NAN)),
    "duplicates_lost:index_add": (lambda: add_at(2, 0, 1), lambda: add_at(2, 0, 2)),
    "unstable_sort:sort": (lambda: ramp(3).sort(stable=True), lambda: zeros(3).sort(stable=True)),
    "last_tie:argmax": (lambda: ramp(2, 3).argmax(), lambda: zeros(2, 3).argmax(1)),
    "repeated_tie_index:topk": (lambda: ramp(3).topk(2), lambda: zeros(3).topk(2)),
    "ignores_seed:uniform_": (lambda: torch.randn(4), reseeded),
    "ignores_generator:uniform_": (reseeded, with_generator),
    "random_repeats:uniform_": (reseeded, lambda: [torch.rand(4), torch.rand(4)]),
    "random_period:uniform_": (lambda: torch.rand(256), lambda: torch.rand(257)),
    "random_biased:uniform_": (lambda: torch.randn(99), lambda: torch.rand(9999).mean() < 0.52),
    "random_range:random_": (reseeded, lambda: torch.randint(3, [99]).max()),
    "random_spread:normal_": (reseeded, lambda: torch.randn(9999).std() < 1.05),
    "random_tail:normal_": (lambda: torch.randn(99), lambda: torch.randn(9999).max() > 3),
}
DEADLY = {"segfault": signal.SIGSEGV, "abort": signal.SIGABRT, "hang": signal.SIGTERM}


def test_every_kind_is_tested():
    tested = {fault.split(":")[0] for fault in FAULTS} | {*DEADLY, "fallback"}
    assert tested == set(torchcts_sim.fault_kinds())


@pytest.mark.filterwarnings("ignore:An output with one or more elements was resized")
@pytest.mark.parametrize("fault", FAULTS)
def test_fault(fault):
    plain, provoking = FAULTS[fault]
    right = outcome(provoking, "cpu")
    assert outcome(provoking, "sim") == right
    torchcts_sim.set_faults(fault)
    assert outcome(plain, "sim") == outcome(plain, "cpu") != "raises"
    wrong = outcome(provoking, "sim")
    assert wrong != right
    assert (wrong == "raises") == fault.startswith(("missing:", "raise:", "empty_input:"))
    assert outcome(provoking, "cpu") == right


def test_fallback_goes_through_the_cpu():
    def copies_to_cpu():
        values = torch.ones(3, device="sim")
        with torch.autograd.profiler.profile() as profile:
            result = values.neg()
        assert result.tolist() == [-1] * 3
        return any(event.name == "aten::_to_cpu" for event in profile.function_events)

    assert not copies_to_cpu()
    torchcts_sim.set_faults("fallback:neg")
    assert copies_to_cpu()


@pytest.mark.parametrize("kind", DEADLY)
def test_deadly_fault_prints_a_line_first(kind, sim_environment):
    program = "import torch, torchcts_sim; torch.ones(1, device='sim').cos().sin()"
    environment = {**sim_environment, "TORCHCTS_SIM_FAULTS": f"{kind}:sin"}
    with subprocess.Popen(
        [sys.executable, "-c", program], env=environment, stderr=subprocess.PIPE, text=True
    ) as child:
        assert f"sim: {kind} in aten::sin.default\n" in child.stderr
        if kind == "hang":
            child.terminate()
    assert child.returncode == -DEADLY[kind]


def test_a_seed_always_draws_the_same_fault_which_can_be_named():
    drawn = [torchcts_sim.resolve(f"any:{seed}") for seed in range(100)]
    assert drawn == [torchcts_sim.resolve(f"any:{seed}") for seed in range(100)]
    assert len({fault for (fault,) in drawn}) > 90
    assert all(torchcts_sim.resolve(fault) == [fault] for (fault,) in drawn)


@pytest.mark.parametrize(
    ("faults", "legal", "message"),
    [
        ("wrong_vlaue:sin", "", "no kind of fault 'wrong_vlaue'. It has: wrong_value, "),
        ("wrong_value:sine", "", "no operator 'sine'"),
        ("wrong_value:linear.default", "", "splits it into others"),
        ("wrong_value", "", "is not KIND:OPERATOR"),
        ("beta_zero:sin", "", "beta_zero cannot change a result of sin"),
        ("input_offset:mm:other", "", "no parameter 'other'. It has: self, mat2"),
        ("", "ulp", "no legal difference 'ulp'"),
    ],
)
def test_wrong_settings_are_explained_and_change_nothing(faults, legal, message):
    torchcts_sim.set_faults("missing:cos")
    with pytest.raises(ValueError, match=message):
        torchcts_sim.set_faults(faults, legal)
    with pytest.raises(NotImplementedError):
        torch.ones(1, device="sim").cos()


def test_a_wrong_environment_fails_the_import(sim_environment):
    environment = {**sim_environment, "TORCHCTS_SIM_FAULTS": "wrong_value:sine"}
    done = subprocess.run(
        [sys.executable, "-c", "import torchcts_sim"], env=environment, capture_output=True
    )
    assert b"ImportError: TORCHCTS_SIM_FAULTS" in done.stderr
    assert done.returncode == 1
