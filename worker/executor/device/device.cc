#include "worker/executor/device/device.h"

#include <ATen/Context.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_strided.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <dlfcn.h>

#include <algorithm>
#include <filesystem>

#include "worker/executor/base/tensors.h"
#include "worker/executor/base/text.h"
#include "worker/executor/device/outcome.h"
#include "worker/executor/device/python_bridge.h"

namespace torchcts {
namespace {

constexpr c10::DeviceType kAccelerators[] = {c10::kPrivateUse1, c10::kCUDA, c10::kMPS, c10::kXPU,
                                             c10::kXLA,         c10::kHPU,  c10::kMTIA};

// torch_cpu alone knows no GPU. In the Python host these are loaded already.
void LoadBuiltInBackends() {
  Dl_info library;
  if (dladdr(reinterpret_cast<void*>(&at::globalContext), &library) == 0) return;
  const auto folder = std::filesystem::path(library.dli_fname).parent_path();
  for (const char* name : {"libtorch_cuda.so", "libtorch_hip.so", "libtorch_xpu.so"}) {
    if (std::filesystem::exists(folder / name)) LoadBackendLibrary(folder / name);
  }
}

std::string NameOf(c10::DeviceType type) { return c10::DeviceTypeName(type, /*lower_case=*/true); }

int CountDevices(c10::DeviceType type) {
  if (!c10::impl::hasDeviceGuardImpl(type)) return 0;
  const auto* guard = c10::impl::getDeviceGuardImpl(type);
  // An out-of-tree runtime may count none until its first use, as XLA's does.
  if (guard->deviceCount() == 0 && type != c10::kCUDA) {
    RunInPython(Cat("try: torch.empty(1, device='", NameOf(type), "')\nexcept Exception: pass"));
  }
  return guard->deviceCount();
}

c10::Device Choose(const std::string& name) {
  std::vector<std::string> present;
  std::string listed = "cpu";
  for (const c10::DeviceType type : kAccelerators) {
    // A CPU build registers a do-nothing guard for CUDA, which counts one device.
    if (CountDevices(type) == 0 || (type == c10::kCUDA && !at::hasCUDA())) continue;
    listed += ", " + present.emplace_back(NameOf(type));
  }
  if (name == "auto") {
    if (present.size() == 1) return {present[0]};
    throw DeviceError(
        present.empty()
            ? "found no accelerator. Name its module in the manifest's backend_import, or pass "
              "--device cpu to test the CPU"
            : Cat("found several devices (", listed, "); choose one with --device"),
        present);
  }
  if (std::ranges::count(present, name.substr(0, name.find(':'))) == 0) {
    const std::string type = name.substr(0, name.find(':'));
    const bool is_built_in = type == "cuda" || type == "mps" || type == "xpu";
    throw DeviceError(Cat(
        "there is no device '", name, "'; this PyTorch has: ", listed,
        is_built_in ? ". Check its driver, or give --python a PyTorch that is built for it" : "",
        ". An out-of-tree backend needs the manifest's backend_import"));
  }
  try {
    return {name};
  } catch (const c10::Error&) {
    throw DeviceError(Cat("'", name, "' is not a device; write it as NAME or NAME:INDEX"));
  }
}

// Young backends offer some of these and throw from the rest. With none, the copies that read
// results back are the only waits.
std::function<void()> FindSynchronizer(c10::Device device) {
  const auto* guard = c10::impl::getDeviceGuardImpl(device.type());
  const std::function<void()> candidates[] = {
      [=] { guard->synchronizeDevice(device.index()); },
      [=] { guard->synchronizeStream(guard->getStream(device)); },
      [=] {
        at::empty({1}, at::kFloat).copy_(at::empty({1}, at::device(device).dtype(at::kFloat)));
      }};
  for (const auto& candidate : candidates) {
    if (!Catch(candidate)) return candidate;
  }
  return [] {};
}

// Asked in three ways, so that one broken view does not pass for a device with no strides.
bool HasStrides(c10::Device device) {
  bool none = false;
  Catch([&] {
    const auto options = at::device(device).dtype(at::kFloat);
    const at::Tensor matrix = at::empty({2, 3}, options);
    none = matrix.t().is_contiguous() && matrix.narrow(1, 1, 2).is_contiguous() &&
           at::empty_strided({2, 3}, {1, 2}, options).is_contiguous();
  });
  return !none;
}

}  // namespace

void LoadBackendLibrary(const std::string& path) {
  if (dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL) == nullptr) {
    throw DeviceError(Cat("cannot load the backend library: ", dlerror()));
  }
}

std::vector<std::string> DisableReducedPrecision() {
  at::Context& context = at::globalContext();
  context.setAllowTF32CuBLAS(false);
  context.setAllowTF32CuDNN(false);
  context.setAllowFP16ReductionCuBLAS(false);
  context.setAllowBF16ReductionCuBLAS(false);
  return {"matmul.allow_tf32=False", "cudnn.allow_tf32=False",
          "matmul.allow_fp16_reduced_precision_reduction=False",
          "matmul.allow_bf16_reduced_precision_reduction=False"};
}

Device::Device(const std::string& name) {
  if (name == "cpu" || name == "cpu:0") return;
  LoadBuiltInBackends();
  const c10::Device chosen = Choose(name);
  device_ = c10::Device(chosen.type(), std::max<c10::DeviceIndex>(chosen.index(), 0));
  count_ = CountDevices(device_.type());
  if (device_.index() >= count_) {
    throw DeviceError(Cat("there is no ", device_.str(), ": the indices go up to ", count_ - 1));
  }
  // Python's bindings are what run a device module's lazy start-up.
  RunInPython(Cat("torch.empty(1, device='", device_.str(), "')"));
  const auto failure = Catch([&] {
    at::empty({1}, at::device(device_).dtype(at::kFloat));
    if (device_.index() > 0) c10::impl::getDeviceGuardImpl(device_.type())->setDevice(device_);
  });
  if (failure) throw DeviceError(Cat("cannot allocate on ", device_.str(), ": ", failure->message));
  synchronize_ = FindSynchronizer(device_);
  has_strides_ = HasStrides(device_);
}

std::string Device::TypeName() const { return NameOf(device_.type()); }

bool IsCpuGate(const std::string& gate) { return gate == "cpu_build" || gate == "fbgemm"; }

std::vector<std::string> Device::Gates() const {
  if (device_.is_privateuseone()) return {"privateuse1"};
  if (device_.is_cuda() && at::detail::getCUDAHooks().hasROCM()) return {"rocm"};
  if (!device_.is_cpu()) return {TypeName()};
  if (std::ranges::count(at::Context::supportedQEngines(), at::QEngine::FBGEMM) == 0)
    return {"cpu_build"};
  return {"cpu_build", "fbgemm"};
}

void Device::Seed(uint64_t seed) const {
  try {
    at::Generator generator = at::globalContext().defaultGenerator(device_);
    generator.set_current_seed(seed);
  } catch (const c10::Error&) {
    if (!RunInPython(Cat("torch.manual_seed(", seed, ")"))) throw;
  }
}

std::string Device::HealthProblem() const {
  const at::Tensor sent = TensorOf({1, -2, 3, 0.5}).to(at::kFloat);
  at::Tensor received = at::empty({4}, at::kFloat).zero_();
  const auto failure = Catch([&] {
    received.copy_(at::empty({4}, at::device(device_).dtype(at::kFloat)).copy_(sent));
    Synchronize();
  });
  if (failure) return failure->message;
  return SameBits(sent, received) ? "" : "a tensor copied to the device and back came back changed";
}

}  // namespace torchcts
