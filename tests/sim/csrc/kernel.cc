#include "kernel.h"

#include <c10/core/DeviceGuard.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <utility>

#include "call.h"
#include "host_view.h"
#include "runtime.h"
#include "runtime_faults.h"
#include "streams.h"

namespace sim {
namespace {

bool CrossesDevices(const Operator& op) {
  return op.Is("copy _copy_from _copy_from_and_resize _to_copy");
}

bool MayStayOnHost(const Operator& op, const c10::Argument& argument, const at::Tensor& tensor) {
  if (!tensor.is_cpu() || IsTarget(argument)) return false;
  const std::string& name = argument.name();
  return tensor.dim() == 0 || (name == "indices" && op.Is("*index*")) ||
         (name.ends_with("lengths") && op.Is("_ctc_loss* _pack_padded_sequence")) ||
         (name == "scalars" && op.Is("addcmul addcdiv")) || (name == "p" && op.Is("bernoulli"));
}

// Where the results go. Raises if the arguments are on devices that do not mix.
c10::Device DeviceOfCall(const Operator& op, const Stack& args) {
  std::optional<c10::Device> device;
  std::optional<c10::Device> stranger;
  std::optional<c10::Device> requested;
  for (size_t i = 0; i < args.size(); ++i) {
    if (args[i].isDevice()) requested = args[i].toDevice();
    ForEachTensor(args[i], [&](const at::Tensor& tensor) {
      if (!device && tensor.device().type() == kSim) device = tensor.device();
      if (tensor.device() != device && !MayStayOnHost(op, op.arguments()[i], tensor)) {
        stranger = tensor.device();
      }
    });
  }
  if (requested) return requested->type() == kSim ? DeviceAt(requested->index()) : *requested;
  if (!device) device = CurrentDevice();
  TORCH_CHECK(!stranger || CrossesDevices(op) || HasRuntimeFault("devices_mix"), "aten::", op.name,
              " needs its tensors on the same device, but got ", *device, " and ", *stranger);
  return *device;
}

at::Generator GeneratorOfCall(const Operator& op, const Stack& args, c10::Device device) {
  if (op.generator_argument && args[*op.generator_argument].isGenerator()) {
    return HostGenerator(args[*op.generator_argument].toGenerator());
  }
  return op.random || op.generator_argument
             ? HostGenerator(DefaultGenerator(DeviceAt(device.index())))
             : at::Generator();
}

Stack RunOnHost(Call call, c10::Device device) {
  const c10::DeviceGuard guard(device.type() == kSim ? device : CurrentDevice());
  HostView view(device);
  for (c10::IValue& argument : call.args) view.ToHost(argument);
  Stack results = std::move(call).Run();
  view.CarryBack();
  for (c10::IValue& result : results) view.ToDevice(result);
  return results;
}

// Those whose result is known before they run.
bool CanWait(const Operator& op) {
  return std::ranges::any_of(std::array{"add_.", "mul_.", "addmm_.", "fill_.", "zero_."},
                             [&](const char* name) { return op.name.starts_with(name); });
}

Stack RunNow(const Operator& op, Stack args, at::Generator generator, c10::Device device) {
  Call call(op, std::move(args), std::move(generator));
  if (std::optional<Stack> results = call.RunOnDevice()) return *std::move(results);
  Stack results = RunOnHost(std::move(call), device);
  // Too little for any tolerance to see.
  if (static int calls = 0; HasRuntimeFault("unsteady_sums") && op.Is("index_add")) {
    if (++calls % 2 == 1) *static_cast<char*>(results[0].toTensor().data_ptr()) ^= 1;
  }
  return results;
}

class SimKernel final : public c10::OperatorKernel {
 public:
  explicit SimKernel(const Operator& op) : op_(op) {}

  void operator()(const c10::OperatorHandle& handle, c10::DispatchKeySet keys, Stack* stack) {
    if (op_.device_kernel && op_.faults.empty()) {
      op_.device_kernel->callBoxed(handle, keys, stack);
      return;
    }
    const auto first = stack->end() - std::ssize(op_.arguments());
    Stack args(std::make_move_iterator(first), std::make_move_iterator(stack->end()));
    stack->erase(first, stack->end());
    for (c10::IValue& result : Run(std::move(args))) stack->push_back(std::move(result));
  }

 private:
  Stack Run(Stack args) const {
    const c10::Device device = DeviceOfCall(op_, args);
    at::Generator generator = GeneratorOfCall(op_, args, device);
    const c10::Stream stream = CurrentStream(device.type() == kSim ? device : CurrentDevice());
    if (stream.id() != 0 && op_.handle.schema().returns().size() == 1 && CanWait(op_)) {
      Enqueue(stream, [&op = op_, args, device] { RunNow(op, args, {}, device); });
      return {args[0]};
    }
    if (stream.id() != 0) RunUpTo(stream);
    return RunNow(op_, std::move(args), std::move(generator), device);
  }

  const Operator& op_;
};

}  // namespace

void UpdateRegistration(Operator& op) {
  if (!op.has_sim_kernel && op.faults.empty()) {
    op.registration.reset();
  } else if (!op.registration) {
    op.registration = c10::Dispatcher::singleton().registerImpl(
        op.handle.operator_name(), c10::DispatchKey::PrivateUse1,
        c10::KernelFunction::makeFromBoxedKernel(
            c10::BoxedKernel::makeFromFunctor(std::make_unique<SimKernel>(op))),
        std::nullopt, nullptr, "registered by sim");
  }
}

}  // namespace sim
