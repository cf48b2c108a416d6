"""The executor catches one fixed fault of each kind that sim has."""

import pytest

from tests.bench import mutation

FAULTS = """
wrong_value:cumsum.default
wrong_dtype:sigmoid.default
wrong_shape:amax.default
missing:erf.default
raise:tril.default
segfault:cos.default
abort:tan.default
hang:sinh.default
fallback:exp.default
missing_check:mm.default
unchecked_index:gather.default:index
input_offset:index_select.default:index
misaligned_input:mul.Tensor:other
output_offset:addmm.out
input_strides:native_layer_norm.default:weight
gapped_input:tanh_backward.default:grad_output
expanded_input:bmm.default:mat2
channels_last:avg_pool2d_backward.default:grad_output
output_strides:addcmul_.default
partial_broadcast:maximum.default
stale_strides:exp2.default:self
conj_bit:mm.default:mat2
neg_bit:clone.default:self
stray_write:sqrt.out
stray_read:prod.default:self
input_changed:linalg_inv_ex.default:A
unwritten_output:cumprod.out
unwritten_zeros:triu.default
reads_out:bmm.out
out_not_resized:log.out
resize_loses_data:resize_.default
view_copied:diagonal.default
copy_aliased:roll.default
aliased_out:sub.out
tail_unwritten:gelu.default:256
tail_unread:sum.dim_IntList:1024
padding_wins:amax.default:64
long_axis:_softmax.default:first
index_overflow:neg.default
high_rank:flip.default:5
empty_input:_log_softmax.default
empty_contraction:addmm.default
zero_dim:cumsum.default
list_empty_member:_foreach_add.List
list_limit:cat.default:64
two_conditions:convolution_overrideable.default:offset+channels_last
int64_as_int32:abs.default:self
int64_as_float:maximum.default:other
unsigned_as_signed:lt.Tensor
division_sign:remainder.Tensor
nan_dropped:amin.default:self
inf_clamped:log.default:self
negative_zero:reciprocal.default
wrong_promotion:mul.Tensor
float32_as_float16:mm.default
float64_as_float32:exp.default
narrow_accumulator:sum.dim_IntList
exp_overflow:_softmax.default
cancellation:var.correction
small_argument:log1p.default
large_argument:sin.default
scalar_truncated:addcmul.default:value
ignored_argument:avg_pool2d.default:count_include_pad
stale_scalar:leaky_relu.default:negative_slope
negative_dim:cumsum.default:dim
unsorted_dims:amax.default:dim
negative_index:index.Tensor
beta_zero:baddbmm.default
duplicates_lost:index_add.default
unstable_sort:sort.stable
last_tie:argmax.default
repeated_tie_index:topk.default
ignores_seed:normal_.default
ignores_generator:uniform_.default
random_repeats:bernoulli_.float
random_period:uniform_.default:1024
random_biased:exponential_.default
random_range:random_.from
random_spread:normal_.default
random_tail:exponential_.default
""".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def verdicts():
    return mutation.hunt(FAULTS)[0]


def test_every_kind_has_a_fault_here():
    assert [fault.split(":")[0] for fault in FAULTS] == list(mutation.sim().fault_kinds())
    assert all(mutation.sim().resolve(fault) == [fault] for fault in FAULTS)


@pytest.mark.parametrize("fault", FAULTS)
def test_fault_fails_a_case(fault, verdicts):
    assert verdicts[fault].fate is mutation.Fate.CAUGHT, verdicts[fault].fate.value
