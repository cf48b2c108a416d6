#include "worker/executor/device/capture.h"

#include <ATen/record_function.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "worker/executor/device/outcome.h"
#include "worker/executor/device/placement.h"

namespace torchcts {
namespace {

constexpr size_t kMostNotedBytes = size_t{256} << 20;
constexpr size_t kMostNotedCalls = 20'000;

// Callbacks are plain functions, and autograd calls them from threads of its own.
struct Notes {
  std::mutex mutex;
  c10::Device device = c10::kCPU;
  std::vector<Call>* calls = nullptr;
  size_t bytes = 0;
} notes;

struct Noted : at::ObserverContext {
  Call call;
};

bool IsOrdinary(const at::Tensor& tensor) {
  return tensor.layout() == c10::kStrided && !tensor.is_nested() && !tensor.is_quantized() &&
         !tensor.key_set().has_any(
             c10::DispatchKeySet({c10::DispatchKey::Python, c10::DispatchKey::FuncTorchBatched,
                                  c10::DispatchKey::FuncTorchGradWrapper})) &&
         (tensor.is_cpu() || tensor.device() == notes.device);
}

// Takes only shapes, since most calls turn out not to be wanted. False if a call cannot hold it.
bool AddOperand(const c10::IValue& value, int param, Call& call) {
  const Param& kind = call.op->params[param];
  if (value.isNone() || !value.toTensor().defined()) {
    if (kind.kind != Param::kTensor) call.args[param].operands.push_back(-1);
    return kind.kind != Param::kTensorList;
  }
  const at::Tensor& tensor = value.toTensor();
  if (!IsOrdinary(tensor)) return false;
  if (tensor.unsafeGetTensorImpl()->is_wrapped_number() && kind.kind == Param::kTensor) {
    call.args[param].value = tensor.item();
    return true;
  }
  for (int i = 0; i < std::ssize(call.operands); ++i) {
    if (!call.operands[i].values.is_same(tensor)) continue;
    call.args[param].operands.push_back(i);
    return true;
  }
  Operand operand{.values = tensor, .conj = tensor.is_conj(), .neg = tensor.is_neg()};
  operand.on_host =
      tensor.device() != notes.device || call.op->rules.Names(Rule::kHostArguments, kind.name);
  if (!tensor.is_contiguous() || tensor.storage_offset() != 0)
    operand.layout = {tensor.strides().vec(), tensor.storage_offset()};
  call.Append(param, std::move(operand));
  return true;
}

std::optional<Call> CallOf(const at::RecordFunction& function) {
  const std::optional<c10::OperatorName> name = function.operator_name();
  if (!name) return std::nullopt;
  Call call{FindOperator(c10::toString(*name))};
  const c10::ArrayRef<const c10::IValue> inputs = function.inputs();
  if (call.op == nullptr || call.op->params.size() != inputs.size()) return std::nullopt;
  call.args.resize(inputs.size());
  bool on_device = false;
  for (int i = 0; i < std::ssize(call.args); ++i) {
    const Param& param = call.op->params[i];
    const c10::IValue& value = inputs[i];
    if (param.HoldsTensors()) {
      for (const c10::IValue& member : value.isList() ? value.toListRef() : c10::ArrayRef(value)) {
        if (!AddOperand(member, i, call)) return std::nullopt;
      }
    } else if (param.kind == Param::kOther && !value.isNone()) {
      return std::nullopt;
    } else if (param.kind != Param::kGenerator) {
      call.args[i].value = value;
    }
    if (!value.isDevice()) continue;
    on_device = value.toDevice().type() == notes.device.type();
    call.to_host = !on_device;
    if (!on_device && !value.toDevice().is_cpu()) return std::nullopt;
  }
  if (!on_device && std::ranges::all_of(call.operands, &Operand::on_host)) return std::nullopt;
  size_t bytes = 0;
  for (const Operand& operand : call.operands)
    bytes += std::max(operand.values.nbytes(), PlacedBytes(operand));
  if (notes.bytes + bytes > kMostNotedBytes) return std::nullopt;
  notes.bytes += bytes;
  for (Operand& operand : call.operands) operand.values = ReadBack(operand.values.detach());
  return call;
}

std::unique_ptr<at::ObserverContext> BeginNote(const at::RecordFunction& function) {
  const at::DisableRecordFunctionGuard our_own_calls;
  const std::lock_guard lock(notes.mutex);
  std::optional<Call> call;
  if (notes.calls != nullptr && notes.calls->size() < kMostNotedCalls)
    Catch([&] { call = CallOf(function); });
  if (!call) return nullptr;
  auto noted = std::make_unique<Noted>();
  noted->call = std::move(*call);
  return noted;
}

void EndNote(const at::RecordFunction& /*function*/, at::ObserverContext* context) {
  const std::lock_guard lock(notes.mutex);
  if (context != nullptr && notes.calls != nullptr)
    notes.calls->push_back(std::move(static_cast<Noted*>(context)->call));
}

}  // namespace

CallCapture::CallCapture(c10::Device device, std::vector<Call>& calls)
    : callback_(at::addThreadLocalCallback(at::RecordFunctionCallback(BeginNote, EndNote)
                                               .needsInputs(true)
                                               .scopes({at::RecordScope::FUNCTION}))) {
  const std::lock_guard lock(notes.mutex);
  notes.device = device;
  notes.calls = &calls;
  notes.bytes = 0;
}

CallCapture::~CallCapture() {
  at::removeCallback(callback_);
  const std::lock_guard lock(notes.mutex);
  notes.calls = nullptr;
}

}  // namespace torchcts
