#include "call.h"

#include "host_view.h"

#include <ATen/CPUGeneratorImpl.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <mutex>

namespace sim {
namespace {

// Lends a generator's state to CPU's default one, for kernels that take no generator.
class LentGenerator {
 public:
  explicit LentGenerator(at::Generator generator) : generator_(std::move(generator)) { Swap(); }
  ~LentGenerator() { Swap(); }

 private:
  void Swap() {
    auto* ours = generator_.get<at::CPUGeneratorImpl>();
    auto* cpus = at::detail::getDefaultCPUGenerator().get<at::CPUGeneratorImpl>();
    const std::scoped_lock lock(ours->mutex_, cpus->mutex_);
    const at::mt19937 engine = ours->engine();
    ours->set_engine(cpus->engine());
    cpus->set_engine(engine);
  }

  at::Generator generator_;
};

// A result that the schema says is an argument must be that argument, not a fault's stand-in.
void RestoreTargets(const Operator& op, const Stack& args, Stack& results) {
  for (size_t i = 0; i < results.size(); ++i) {
    if (!IsTarget(op.returns()[i])) continue;
    for (size_t j = 0; j < args.size(); ++j) {
      const c10::Argument& argument = op.arguments()[j];
      if (IsTarget(argument) && *argument.alias_info() == *op.returns()[i].alias_info()) {
        results[i] = args[j];
      }
    }
  }
}

void CountTrigger(Fault& fault, const Operator& op) {
  if (fault.triggered++ == 0 && fault.traced) {
    std::fprintf(stderr, "sim: triggered %s in aten::%s\n", std::string(fault.kind.name).c_str(),
                 op.name.c_str());
  }
}

c10::Scalar Spoiled(const c10::Scalar& value) {
  if (value.isBoolean()) return !value.toBool();
  if (value.isIntegral(/*includeBool=*/false)) return value.toDouble() == 0 ? 1 : 0;
  const double real = value.toComplexDouble().real();
  if (!std::isfinite(real)) return 1.0;
  return std::abs(real) < 1 ? real + 2 : -real;
}

}  // namespace

Stack Call::Run() && {
  for (size_t i = entered_; i < op_->faults.size(); ++i) {
    if (op_->faults[i]->kind.on_device) continue;
    // Their own steps would not keep the names.
    if (op_->faults[i]->legal && std::ranges::any_of(args, HasNames)) continue;
    if (Outcome results = Enter(i)) return *std::move(results);
  }
  return RunKernel();
}

Outcome Call::RunOnDevice() {
  for (size_t i = 0; i < op_->faults.size(); ++i) {
    if (op_->faults[i]->kind.on_device) return Enter(i);
  }
  return std::nullopt;
}

Outcome Call::Enter(size_t position) {
  entered_ = position + 1;
  Outcome results = fault().kind.run(*this);
  if (results) {
    CountTrigger(fault(), *op_);
    RestoreTargets(*op_, args, *results);
  }
  return results;
}

Stack Call::RunKernel() {
  std::optional<LentGenerator> lent;
  if (op_->generator_argument) {
    args[*op_->generator_argument] = generator;
  } else if (op_->random) {
    lent.emplace(generator);
  }
  constexpr c10::DispatchKeySet kCpu(c10::DispatchKey::CPU);
  if (op_->host_kernel) {
    op_->host_kernel->callBoxed(op_->handle, kCpu, &args);
  } else {
    op_->handle.redispatchBoxed(kCpu, &args);
  }
  return std::move(args);
}

bool Call::Selects(size_t argument) const {
  const std::string& name = fault().parameter;
  return !op_->Has(name) || op_->arguments()[argument].name() == name;
}

int64_t Call::Number(int64_t usual) const {
  return fault().parameter.empty() ? usual : std::stoll(fault().parameter);
}

c10::IValue Call::FirstSeen(const std::string& slot, const c10::IValue& value) const {
  std::string key = slot;
  for (const Tensor& input : Inputs()) key += c10::str(input.sizes(), input.scalar_type());
  const std::lock_guard lock(fault().mutex);
  return fault().memory.try_emplace(key, value).first->second;
}

const c10::IValue& Call::Get(std::string_view names) const {
  static const c10::IValue none;
  const std::optional<size_t> position = op_->Find(names);
  return position ? args[*position] : none;
}

Tensors Call::Inputs() const {
  Tensors inputs;
  for (size_t i = 0; i < args.size(); ++i) {
    if (!IsInput(op_->arguments()[i])) continue;
    ForEachTensor(args[i], [&](const Tensor& tensor) {
      if (!IsWrappedNumber(tensor)) inputs.push_back(tensor);
    });
  }
  return inputs;
}

Tensors Call::Targets() const {
  Tensors targets;
  for (const bool out : {true, false}) {
    for (size_t i = 0; i < args.size(); ++i) {
      const c10::Argument& argument = op_->arguments()[i];
      if (!IsTarget(argument) || argument.is_out() != out) continue;
      ForEachTensor(args[i], [&](const Tensor& tensor) { targets.push_back(tensor); });
    }
  }
  return targets;
}

Tensors Call::Outputs(const Stack& results) const {
  Tensors outputs;
  for (size_t i = 0; i < results.size(); ++i) {
    if (op_->returns()[i].alias_info() != nullptr) continue;
    ForEachTensor(results[i], [&](const Tensor& tensor) { outputs.push_back(tensor); });
  }
  std::ranges::copy(Targets(), std::back_inserter(outputs));
  return outputs;
}

Outcome Misread(const Call& call, Substitute substitute) {
  Call bent = call;
  bool changed = false;
  std::vector<std::pair<Tensor, Tensor>> written;
  for (size_t i = 0; i < bent.args.size(); ++i) {
    const c10::Argument& argument = call.op().arguments()[i];
    if (!IsInput(argument) || !call.Selects(i)) continue;
    MapTensors(bent.args[i], [&](const Tensor& tensor) {
      Tensor other = tensor.numel() == 0 || IsWrappedNumber(tensor) ? Tensor() : substitute(tensor);
      if (!other.defined()) return tensor;
      changed = true;
      return IsTarget(argument) ? written.emplace_back(tensor, other.clone()).second : other;
    });
  }
  if (!changed) return std::nullopt;
  Stack results = std::move(bent).Run();
  for (const auto& [target, stand_in] : written) target.copy_(stand_in);
  return results;
}

Outcome Miswrite(const Call& call, Substitute substitute) {
  Call bent = call;
  bool changed = false;
  for (size_t i = 0; i < bent.args.size(); ++i) {
    if (!IsTarget(call.op().arguments()[i])) continue;
    MapTensors(bent.args[i], [&](const Tensor& tensor) {
      const Tensor other = tensor.numel() == 0 ? Tensor() : substitute(tensor);
      changed |= other.defined();
      return other.defined() ? other : tensor;
    });
  }
  return changed ? Outcome(std::move(bent).Run()) : std::nullopt;
}

Tensors DryRun(const Call& call, Substitute substitute) {
  Call dry = call;
  for (size_t i = 0; i < dry.args.size(); ++i) {
    MapTensors(dry.args[i], [&](const Tensor& tensor) {
      Tensor other = IsWrappedNumber(tensor) ? Tensor() : substitute(tensor);
      if (!other.defined()) other = tensor;
      // native_batch_norm updates its running statistics, though its schema does not say so.
      const c10::Argument& argument = call.op().arguments()[i];
      return IsTarget(argument) || argument.name().starts_with("running_") ? other.clone() : other;
    });
  }
  return dry.Outputs(dry.Run());
}

Tensors DryRun(const Call& call) {
  return DryRun(call, [](const Tensor& tensor) { return tensor; });
}

Outcome Recompute(const Call& call, c10::function_ref<Tensors()> compute) {
  Tensors values;
  try {
    values = compute();
  } catch (const c10::Error&) {
    return std::nullopt;
  }
  if (values.empty()) return std::nullopt;
  Stack results = call.Run();
  const Tensors outputs = call.Outputs(results);
  for (size_t i = 0; i < std::min(outputs.size(), values.size()); ++i) {
    if (values[i].numel() != outputs[i].numel()) continue;
    outputs[i].copy_(values[i].reshape(outputs[i].sizes()));
  }
  return results;
}

Stack RunAndSpoil(const Call& call) {
  Stack results = call.Run();
  const Tensors outputs = call.Outputs(results);
  const auto first = std::ranges::find_if(outputs, [](const Tensor& t) { return t.numel() > 0; });
  if (first != outputs.end()) SpoilLast(*first);
  return results;
}

void SpoilLast(const Tensor& tensor) {
  const Tensor last = LastElement(tensor);
  last.fill_(Spoiled(last.item()));
}

Tensor LastElement(const Tensor& tensor, int64_t beyond) {
  const int64_t last = tensor.storage_offset() + Span(tensor.sizes(), tensor.strides()) - 1;
  return tensor.as_strided({}, {}, last + beyond);
}

int64_t Span(at::IntArrayRef sizes, at::IntArrayRef strides) {
  int64_t span = 1;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == 0) return 0;
    span += (sizes[axis] - 1) * strides[axis];
  }
  return span;
}

Tensor ReadAs(const Tensor& tensor, at::IntArrayRef strides, int64_t offset) {
  const auto stored = static_cast<int64_t>(tensor.storage().nbytes() / tensor.itemsize());
  const int64_t span = Span(tensor.sizes(), strides);
  if (offset + span <= stored) return tensor.as_strided(tensor.sizes(), strides, offset);
  const Tensor padded = tensor.new_zeros({span});
  padded.narrow(0, 0, stored - offset).copy_(tensor.as_strided({stored - offset}, {1}, offset));
  return padded.as_strided(tensor.sizes(), strides);
}

bool IsWrappedNumber(const Tensor& tensor) {
  return tensor.unsafeGetTensorImpl()->is_wrapped_number();
}

bool IsExpanded(const Tensor& tensor) {
  for (int64_t axis = 0; axis < tensor.dim(); ++axis) {
    if (tensor.stride(axis) == 0 && tensor.size(axis) > 1) return true;
  }
  return false;
}

bool IsStrided(const Tensor& tensor) { return !tensor.is_contiguous() && !IsExpanded(tensor); }

bool IsChannelsLast(const Tensor& tensor) {
  return !tensor.is_contiguous() && (tensor.is_contiguous(c10::MemoryFormat::ChannelsLast) ||
                                     tensor.is_contiguous(c10::MemoryFormat::ChannelsLast3d));
}

bool AnyInput(const Call& call, c10::function_ref<bool(const Tensor&)> test) {
  return std::ranges::any_of(call.Inputs(), test);
}

}  // namespace sim
