#include "worker/executor/scenes/divergence.h"

#include <ATen/record_function.h>

#include <algorithm>
#include <mutex>

#include "worker/executor/base/text.h"
#include "worker/executor/device/placement.h"

namespace torchcts {
namespace {

constexpr size_t kMostNotedBytes = size_t{256} << 20;

// Callbacks are plain functions, and autograd calls them from threads of its own.
struct Notes {
  std::mutex mutex;
  c10::Device device = c10::kCPU;
  std::vector<Call> calls;
  size_t bytes = 0;
} notes;

struct Noted : at::ObserverContext {
  Call call;
};

// False if a call cannot hold it.
bool AddOperand(const c10::IValue& value, int param, Call& call) {
  if (value.isNone() || !value.toTensor().defined()) {
    if (call.op->params[param].kind != Param::kTensor) call.args[param].operands.push_back(-1);
    return call.op->params[param].kind != Param::kTensorList;
  }
  const at::Tensor& tensor = value.toTensor();
  if (tensor.layout() != c10::kStrided || tensor.is_nested() || tensor.is_quantized() ||
      tensor.key_set().has(c10::DispatchKey::Python)) {
    return false;
  }
  if (tensor.unsafeGetTensorImpl()->is_wrapped_number()) {
    call.args[param].value = tensor.item();
    return true;
  }
  Operand operand{ReadBack(tensor.detach())};
  operand.on_host = tensor.device() != notes.device;
  if (!tensor.is_contiguous() || tensor.storage_offset() != 0)
    operand.layout = {tensor.strides().vec(), tensor.storage_offset()};
  notes.bytes += operand.values.nbytes();
  call.Append(param, std::move(operand));
  return true;
}

std::optional<Call> CallOf(const at::RecordFunction& function) {
  const std::optional<c10::OperatorName> name = function.operator_name();
  if (!name) return std::nullopt;
  Call call{FindOperator(c10::toString(*name))};
  if (call.op == nullptr || call.op->has_out || call.op->returns_view ||
      call.op->params.size() != function.inputs().size()) {
    return std::nullopt;
  }
  const c10::ArrayRef<const c10::IValue> inputs = function.inputs();
  call.args.resize(call.op->params.size());
  for (int i = 0; i < std::ssize(call.args); ++i) {
    const Param& param = call.op->params[i];
    const c10::IValue& value = inputs[i];
    if (!param.HoldsTensors()) {
      if (param.kind == Param::kOther && !value.isNone()) return std::nullopt;
      call.args[i].value = value;
      continue;
    }
    for (const c10::IValue& member : value.isList() ? value.toListRef() : c10::ArrayRef(value)) {
      if (!AddOperand(member, i, call)) return std::nullopt;
    }
  }
  if (std::ranges::all_of(call.operands, &Operand::on_host)) return std::nullopt;
  return call;
}

std::unique_ptr<at::ObserverContext> BeginNote(const at::RecordFunction& function) {
  const at::DisableRecordFunctionGuard our_own_calls;
  const std::lock_guard lock(notes.mutex);
  std::optional<Call> call;
  if (notes.bytes < kMostNotedBytes) Catch([&] { call = CallOf(function); });
  if (!call) return nullptr;
  auto noted = std::make_unique<Noted>();
  noted->call = std::move(*call);
  return noted;
}

void EndNote(const at::RecordFunction& /*function*/, at::ObserverContext* context) {
  const std::lock_guard lock(notes.mutex);
  if (context != nullptr) notes.calls.push_back(std::move(static_cast<Noted*>(context)->call));
}

}  // namespace

std::optional<Divergence> FindDivergence(const Play& play, const Scene::Setup& setup,
                                         const Finding& failure, const Bench& bench) {
  notes.device = bench.device.get();
  notes.bytes = 0;
  const auto callback = at::addThreadLocalCallback(at::RecordFunctionCallback(BeginNote, EndNote)
                                                       .needsInputs(true)
                                                       .scopes({at::RecordScope::FUNCTION}));
  bench.progress.Enter(TrialStage::kDevice);
  Perform(play, setup);
  at::removeCallback(callback);
  bench.progress.Enter(TrialStage::kReference);

  const bool wrong_answer = failure.error_type == "AssertionError";
  for (Call& call : std::exchange(notes.calls, {})) {
    Verdict verdict;
    Catch([&] { verdict = JudgeTrial({call}, bench); });
    if (!verdict.finding || verdict.finding->symptom == "fallback") continue;
    if (wrong_answer ? verdict.finding->error_type == failure.error_type
                     : verdict.finding->symptom == failure.symptom) {
      return Divergence{std::move(call), *verdict.finding};
    }
  }
  return std::nullopt;
}

}  // namespace torchcts
