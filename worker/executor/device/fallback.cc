#include "worker/executor/device/fallback.h"

#include <ATen/core/Tensor.h>
#include <ATen/record_function.h>

#include <atomic>
#include <mutex>
#include <string_view>
#include <utility>
#include <vector>

namespace torchcts {
namespace {

// Backward passes run on autograd's threads, which inherit the callback.
std::atomic<bool> saw_fallback;
std::atomic<bool> saw_download;
std::atomic<bool> saw_upload;
std::mutex handed_mutex;
std::set<std::string> handed_over;
// The calls that this thread is in, the innermost last.
thread_local std::vector<const at::RecordFunction*> open_calls;

void NoteFallback() {
  saw_fallback = true;
  const auto name = open_calls.empty() ? std::nullopt : open_calls.back()->operator_name();
  const std::lock_guard lock(handed_mutex);
  if (name) handed_over.insert(c10::toString(*name));
}

void Leave(const at::RecordFunction& function, at::ObserverContext* /*context*/) {
  std::erase(open_calls, &function);
}

std::unique_ptr<at::ObserverContext> Observe(const at::RecordFunction& function) {
  const std::string_view name = function.name();
  // PyTorch's cpu_fallback fetches its inputs through this, and nothing else does.
  if (name == "aten::_to_cpu") NoteFallback();
  open_calls.push_back(&function);
  if (name == "aten::copy_") {
    const c10::IValue* inputs = function.inputs().data();
    const at::Tensor& to = inputs[0].toTensor();
    const at::Tensor& from = inputs[1].toTensor();
    if (to.is_cpu() != from.is_cpu() && from.dim() > 0)
      (to.is_cpu() ? saw_download : saw_upload) = true;
  }
  return nullptr;
}

}  // namespace

FallbackWatch::FallbackWatch(c10::Device device, Outcome::Execution& verdict,
                             std::set<std::string>& overloads)
    : verdict_(verdict), overloads_(overloads) {
  if (device.is_cpu()) return;
  saw_fallback = saw_download = saw_upload = false;
  callback_ = at::addThreadLocalCallback(at::RecordFunctionCallback(Observe, Leave)
                                             .needsInputs(true)
                                             .scopes({at::RecordScope::FUNCTION}));
}

FallbackWatch::~FallbackWatch() {
  if (callback_ == 0) return;
  at::removeCallback(callback_);
  const std::lock_guard lock(handed_mutex);
  overloads_ = std::exchange(handed_over, {});
  // A trip to the host and back may be a hand-written fallback, or only a look at some sizes.
  verdict_ = saw_fallback                 ? Outcome::kFallback
             : saw_download && saw_upload ? Outcome::kUnknown
                                          : Outcome::kNative;
}

}  // namespace torchcts
