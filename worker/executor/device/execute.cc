#include "worker/executor/device/execute.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/scalar_tensor.h>

#include <algorithm>
#include <deque>

#include "worker/executor/base/operator_time.h"
#include "worker/executor/base/tensors.h"
#include "worker/executor/base/text.h"
#include "worker/executor/calls/twins.h"
#include "worker/executor/device/capture.h"
#include "worker/executor/device/fallback.h"
#include "worker/executor/device/gradients.h"
#include "worker/executor/device/host_memory.h"
#include "worker/executor/device/placement.h"

namespace torchcts {
namespace {

// As bytes of fresh CPU memory: NaN in every floating dtype, and a small number.
constexpr uint8_t kFreshMemory[] = {0xff, 0x3c};
constexpr size_t kLargestPrimedBlock = size_t{64} << 20;

// Python passes a number for a tensor this way, and type promotion tells the difference.
at::Tensor WrappedNumber(const at::Scalar& number) {
  at::Tensor tensor = at::scalar_tensor(number, number.type());
  tensor.unsafeGetTensorImpl()->set_wrapped_number(true);
  return tensor;
}

c10::IValue TensorArgument(const Param& param, const Argument& argument,
                           const std::vector<at::Tensor>& tensors) {
  if (param.kind == Param::kTensor) {
    if (!argument.operands.empty()) return tensors[argument.operands[0]];
    return argument.value.isNone() ? argument.value : WrappedNumber(argument.value.toScalar());
  }
  if (param.kind == Param::kOptionalTensorList) {
    c10::List<std::optional<at::Tensor>> list;
    for (const int i : argument.operands) {
      list.push_back(i < 0 ? std::nullopt : std::optional(tensors[i]));
    }
    return list;
  }
  if (param.optional && argument.operands.empty()) return {};
  c10::List<at::Tensor> list;
  for (const int i : argument.operands) list.push_back(tensors[i]);
  return list;
}

torch::jit::Stack Invoke(const Call& call, const std::vector<at::Tensor>& tensors,
                         c10::Device device, const std::optional<at::Generator>& generator) {
  torch::jit::Stack stack;
  stack.reserve(call.args.size());
  for (size_t i = 0; i < call.args.size(); ++i) {
    const Param& param = call.op->params[i];
    const Argument& argument = call.args[i];
    if (param.HoldsTensors()) {
      stack.push_back(TensorArgument(param, argument, tensors));
    } else if (param.kind == Param::kDevice && (!argument.value.isNone() || tensors.empty())) {
      stack.emplace_back(call.to_host ? c10::Device(c10::kCPU) : device);
    } else if (param.kind == Param::kGenerator && generator) {
      stack.emplace_back(*generator);
    } else {
      stack.push_back(argument.value);
    }
  }
  const OperatorTime timed;
  call.op->handle.callBoxed(stack);
  return stack;
}

void Flatten(const c10::IValue& value, const std::string& name, int returned,
             std::vector<Result>& results) {
  if (value.isList()) {
    const auto items = value.toListRef();
    for (size_t i = 0; i < items.size(); ++i) {
      Flatten(items[i], Cat(name, '[', i, ']'), returned, results);
    }
  } else if (value.isScalar()) {
    results.push_back({name, returned, at::scalar_tensor(value.toScalar(), value.toScalar().type()),
                       /*is_number=*/true});
  } else {
    results.push_back({name, returned, value.isTensor() ? value.toTensor() : at::Tensor()});
  }
}

std::vector<Result> ResultsOf(const Call& call, const torch::jit::Stack& stack) {
  std::vector<Result> results;
  for (int i = 0; i < std::ssize(stack); ++i) {
    const std::string& name = call.op->handle.schema().returns()[i].name();
    Flatten(stack[i],
            !name.empty()       ? name
            : stack.size() == 1 ? "result"
                                : Cat("result ", i),
            i, results);
  }
  return results;
}

// The operands of one call, on one side.
class Stage {
 public:
  Stage(const Call& call, const Side& side, c10::Device device)
      : call_(call),
        device_(device),
        has_strides_(side.device == nullptr || side.device->has_strides()) {
    for (int i = 0; i < std::ssize(call.operands); ++i) {
      const Param& param = call.ParamOf(call.operands[i]);
      Operand& operand = operands_.emplace_back(call.operands[i]);
      // What a target held must not matter, so the other flavour has other contents.
      if (param.is_out && side.flavour == 1) {
        operand.values = Poison(operand.values.sizes(), operand.values.scalar_type(), 1);
      }
      const Placed::How how = {device, side.keep_layouts || call.op->layout_dependent,
                               call.IsWritten(i), param.is_index || param.is_fixed, side.flavour};
      tensors_.push_back(placed_.emplace_back(operand, how).tensor());
    }
  }

  std::vector<at::Tensor>& tensors() { return tensors_; }

  at::Tensor AddUpstream(Operand upstream, const Placed::How& how) {
    return upstreams_.emplace_back(operands_.emplace_back(std::move(upstream)), how).tensor();
  }

  void Read(const std::vector<Result>& results, Outcome& outcome) const {
    std::vector<at::Tensor> written(placed_.size());
    for (int i = 0; i < std::ssize(placed_); ++i) {
      const Placed::Contents contents = placed_[i].Inspect();
      if (call_.IsWritten(i)) written[i] = contents.values;
      if (!outcome.damage) {
        outcome.damage = Damage([&] { return call_.OperandName(i); }, call_.IsWritten(i), contents);
      }
    }
    for (const Placed& upstream : upstreams_) {
      if (outcome.damage) break;
      outcome.damage = Damage([] { return "grad_output"; }, false, upstream.Inspect());
    }
    std::vector<bool> returned(placed_.size());
    for (const Result& result : results) {
      Output& output = outcome.outputs.emplace_back(Describe(result));
      // A lazy device may return another handle to the tensor that it wrote.
      const int alias = output.alias_of;
      if (alias >= 0 && written[alias].defined() && result.tensor.is_same(tensors_[alias])) {
        output.values = written[alias];
        output.operand = alias;
        returned[alias] = true;
      } else if (result.tensor.defined()) {
        output.values = ReadBack(result.tensor);
      }
    }
    for (int i = 0; i < std::ssize(placed_); ++i) {
      if (!written[i].defined() || returned[i] || ReturnsOperand(i)) continue;
      outcome.outputs.emplace_back(Describe({call_.OperandName(i), -1, tensors_[i], false, i}))
          .values = written[i];
    }
  }

 private:
  bool ReturnsOperand(int operand) const {
    const auto& schema = call_.op->handle.schema();
    const auto* alias = schema.arguments()[call_.operands[operand].param].alias_info();
    return alias != nullptr && std::ranges::any_of(schema.returns(), [&](const auto& result) {
             return result.alias_info() != nullptr && *result.alias_info() == *alias;
           });
  }

  Output Describe(const Result& result) const {
    Output output{.name = result.name,
                  .returned = result.returned,
                  .operand = result.operand,
                  .is_number = result.is_number};
    const at::Tensor& tensor = result.tensor;
    if (!tensor.defined() || result.is_number) return output;
    if (has_strides_) {
      output.strides = tensor.strides().vec();
      output.offset = tensor.storage_offset();
    }
    for (int i = 0; i < std::ssize(tensors_) && output.alias_of < 0; ++i) {
      if (tensor.is_same(tensors_[i]) ||
          (tensor.has_storage() && tensors_[i].has_storage() && tensor.is_alias_of(tensors_[i]))) {
        output.alias_of = i;
      }
    }
    const int origin = output.operand >= 0 ? output.operand : output.alias_of;
    const bool belongs_on_host = call_.to_host || (origin >= 0 && call_.operands[origin].on_host) ||
                                 call_.op->rules.Names(Rule::kHostArguments, Cat(result.returned));
    output.on_device = belongs_on_host ? tensor.is_cpu() : tensor.device() == device_;
    return output;
  }

  static std::optional<Finding> Damage(const auto& name, bool written,
                                       const Placed::Contents& contents) {
    if (contents.changed_outside > 0) {
      return Finding{"stray_write", Cat(contents.changed_outside, " elements around ", name(),
                                        " were overwritten")};
    }
    if (written) return std::nullopt;
    if (contents.reshaped) {
      return Finding{"input_changed", Cat("the sizes, strides or dtype of the read-only input ",
                                          name(), " changed")};
    }
    if (contents.changed_inside == 0) return std::nullopt;
    return Finding{"input_changed", Cat(contents.changed_inside,
                                        " elements of the read-only input ", name(), " changed")};
  }

  const Call& call_;
  c10::Device device_;
  bool has_strides_;
  std::deque<Operand> operands_;
  std::deque<Placed> placed_;
  std::deque<Placed> upstreams_;
  std::vector<at::Tensor> tensors_;
};

void PrimeFreeBlocks(const Outcome& expected, c10::Device device) {
  std::vector<at::Tensor> blocks;
  for (const Output& output : expected.outputs) {
    const at::Tensor& like = output.values;
    if (!like.defined() || output.alias_of >= 0 || output.is_number || like.numel() == 0 ||
        like.nbytes() > kLargestPrimedBlock) {
      continue;
    }
    // As bytes of a dtype that any device has, where the size allows it.
    const Dtype dtype = like.nbytes() % sizeof(float) == 0 ? at::kFloat : like.scalar_type();
    const auto count = static_cast<int64_t>(like.nbytes() / c10::elementSize(dtype));
    blocks.push_back(
        at::empty({count}, at::device(device).dtype(dtype)).copy_(Poison({count}, dtype, 0)));
  }
}

// Whether an operator drew from the CPU's generator between construction and Drew().
class DrawWatch {
 public:
  explicit DrawWatch(uint64_t seed) {
    generator_->set_current_seed(seed);
    first_ = generator_->random64();
    generator_->set_current_seed(seed);
  }
  bool Drew() { return generator_->random64() != first_; }

 private:
  at::CPUGeneratorImpl* generator_ =
      at::detail::getDefaultCPUGenerator().get<at::CPUGeneratorImpl>();
  uint64_t first_;
};

}  // namespace

Outcome Execute(const Trial& trial, const Side& side) {
  const Call& call = trial.call;
  const c10::Device device = side.device != nullptr ? side.device->get() : c10::Device(c10::kCPU);
  std::optional<PoisonedAllocations> poisoned;
  // The CPU as the device gets the other poison, so that an undefined result shows.
  if (device.is_cpu()) {
    poisoned.emplace(kFreshMemory[side.flavour ^ (side.device != nullptr)],
                     side.keep_layouts ? SIZE_MAX : trial.max_bytes);
  }
  Outcome outcome;
  const auto transfer = [&](const char* what, const std::function<void()>& action) {
    outcome.error = Catch(action, side.with_traceback);
    if (outcome.error && outcome.error->symptom != "too_large") {
      outcome.error->symptom = "transfer";
      outcome.error->message = Cat(what, ": ", outcome.error->message);
    }
    return !outcome.error;
  };

  std::optional<Stage> stage;
  const bool placed = transfer("could not allocate, copy or view an input", [&] {
    if (side.device != nullptr) {
      for (const Call& earlier : trial.before) {
        Stage other(earlier, side, device);
        Catch([&] { Invoke(earlier, other.tensors(), device, {}); });  // Judged in its own trial.
      }
    }
    stage.emplace(call, side, device);
    if (side.expected != nullptr && !device.is_cpu()) PrimeFreeBlocks(*side.expected, device);
  });
  if (!placed) return outcome;

  std::vector<Result> results;
  std::optional<DrawWatch> draws;
  if (side.device == nullptr && call.op->seeded) draws.emplace(trial.seed);
  const auto run = [&] {
    const FallbackWatch watch(device, outcome.execution, outcome.fallbacks);
    std::optional<CallCapture> capture;
    if (side.calls != nullptr) capture.emplace(device, *side.calls);
    if (trial.expect == Trial::kGradients) {
      const auto forward = [&](const auto& tensors) {
        return ResultsOf(call, Invoke(call, tensors, device, side.generator));
      };
      const auto place = [&](Operand upstream, c10::Device where) {
        return stage->AddUpstream(std::move(upstream),
                                  {where, side.keep_layouts, false, false, side.flavour});
      };
      results = Gradients(trial, stage->tensors(), forward, place);
    } else {
      results = ResultsOf(call, Invoke(call, stage->tensors(), device, side.generator));
    }
    const OperatorTime timed;
    if (side.device != nullptr) side.device->Synchronize();
  };
  if (!side.skip_call) outcome.error = Catch(run, side.with_traceback);
  if (outcome.error) return outcome;
  outcome.random = draws && draws->Drew();
  const auto read = [&] { stage->Read(results, outcome); };
  if (side.device != nullptr && side.device->is_lazy() && !side.skip_call) {
    outcome.error = Catch(read, side.with_traceback);  // Only now does the operator run.
  } else {
    transfer("could not copy a tensor back", read);
  }
  return outcome;
}

bool CpuAccepts(const Call& call) {
  Trial trial{call};
  if (call.op->has_out) return SizeTargets(trial);
  const PoisonedAllocations poisoned(kFreshMemory[0], trial.max_bytes);
  return !Catch([&] { Invoke(call, Stage(call, {}, c10::kCPU).tensors(), c10::kCPU, {}); });
}

bool SizeTargets(Trial& trial) {
  Call& call = trial.call;
  if (call.functional == nullptr) return true;
  std::optional<Call> functional = MakeTwin(call, *call.functional);
  if (!functional) return false;
  if (call.target_dtype)
    functional->args[call.functional->Find("dtype")].value = *call.target_dtype;
  torch::jit::Stack results;
  {
    const PoisonedAllocations poisoned(kFreshMemory[0], trial.max_bytes);
    const auto run = [&] {
      results = Invoke(*functional, Stage(*functional, {}, c10::kCPU).tensors(), c10::kCPU, {});
    };
    if (Catch(run)) return false;
  }
  size_t next = 0;
  for (int param = 0; param < std::ssize(call.args); ++param) {
    if (!call.op->params[param].is_out) continue;
    if (next == results.size()) return false;
    std::vector<Result> targets;
    Flatten(results[next++], "", 0, targets);
    call.args[param].operands.clear();
    for (const Result& target : targets) {
      if (!target.tensor.defined()) return false;
      call.Append(param, {.values = Poison(target.tensor.sizes(), target.tensor.scalar_type(), 0),
                          .on_host = call.op->rules.Names(Rule::kHostArguments, Cat(next - 1))});
    }
  }
  call.DropUnusedOperands();
  return true;
}

std::vector<int> DifferentiableOperands(const Trial& trial) {
  std::vector<int> operands;
  for (int i = 0; i < std::ssize(trial.call.operands); ++i) {
    const Operand& operand = trial.call.operands[i];
    if (IsInexact(operand.values.scalar_type()) && !trial.call.IsWritten(i) &&
        !trial.call.op->rules.Names(Rule::kNoGradient, trial.call.ParamOf(operand).name)) {
      operands.push_back(i);
    }
  }
  return operands;
}

}  // namespace torchcts
