#include "worker/executor/device/fallback.h"

#include <ATen/core/Tensor.h>
#include <ATen/record_function.h>

#include <atomic>
#include <string_view>

namespace torchcts {
namespace {

// Backward passes run on autograd's threads, which inherit the callback.
std::atomic<bool> saw_fallback;
std::atomic<bool> saw_download;
std::atomic<bool> saw_upload;

std::unique_ptr<at::ObserverContext> Observe(const at::RecordFunction& function) {
  const std::string_view name = function.name();
  // PyTorch's cpu_fallback fetches its inputs through this, and nothing else does.
  if (name == "aten::_to_cpu") saw_fallback = true;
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

FallbackWatch::FallbackWatch(c10::Device device, Outcome::Execution& verdict) : verdict_(verdict) {
  if (device.is_cpu()) return;
  saw_fallback = saw_download = saw_upload = false;
  callback_ = at::addThreadLocalCallback(
      at::RecordFunctionCallback(Observe).needsInputs(true).scopes({at::RecordScope::FUNCTION}));
}

FallbackWatch::~FallbackWatch() {
  if (callback_ == 0) return;
  at::removeCallback(callback_);
  // A trip to the host and back may be a hand-written fallback, or only a look at some sizes.
  verdict_ = saw_fallback                 ? Outcome::kFallback
             : saw_download && saw_upload ? Outcome::kUnknown
                                          : Outcome::kNative;
}

}  // namespace torchcts
