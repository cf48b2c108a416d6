#include "host_view.h"

#include <cstring>
#include <utility>

#include "allocator.h"
#include "runtime.h"

namespace sim {
namespace {

constexpr c10::DispatchKeySet kLazyBits({c10::DispatchKey::Conjugate, c10::DispatchKey::Negative,
                                         c10::DispatchKey::ZeroTensor});

// A template, so that it also compiles against a PyTorch without named tensors.
template <typename Impl>
void CopyNames(const Impl& from, Impl& to) {
  if constexpr (requires { from.named_tensor_meta(); }) {
    if (from.has_named_tensor_meta()) to.set_named_tensor_meta(from.named_tensor_meta()->clone());
  }
}

template <typename Impl>
bool IsNamed([[maybe_unused]] const Impl& impl) {
  if constexpr (requires { impl.named_tensor_meta(); }) return impl.has_named_tensor_meta();
  return false;
}

at::Tensor TensorOn(c10::Storage storage, const at::Tensor& like) {
  const c10::DispatchKeySet backend(storage.device_type() == kSim ? c10::DispatchKey::PrivateUse1
                                                                  : c10::DispatchKey::CPU);
  at::Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), backend | (like.key_set() & kLazyBits), like.dtype());
  c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  impl.set_sizes_and_strides(like.sizes(), like.strides(), like.storage_offset());
  if (like.unsafeGetTensorImpl()->is_wrapped_number()) impl.set_wrapped_number(true);
  CopyNames(*like.unsafeGetTensorImpl(), impl);
  return tensor;
}

c10::Storage NewStorage(size_t bytes, c10::DataPtr data, c10::Allocator* allocator,
                        bool resizable) {
  return {c10::Storage::use_byte_size_t(), bytes, std::move(data), allocator, resizable};
}

}  // namespace

void ForEachTensor(const c10::IValue& value, c10::function_ref<void(const at::Tensor&)> visit) {
  if (value.isTensor()) {
    if (value.toTensor().defined()) visit(value.toTensor());
  } else if (IsListOfTensors(value)) {
    for (const c10::IValue& member : value.toListRef()) ForEachTensor(member, visit);
  }
}

bool HasNames(const c10::IValue& value) {
  bool named = false;
  ForEachTensor(value, [&](const at::Tensor& t) { named |= IsNamed(*t.unsafeGetTensorImpl()); });
  return named;
}

void MapTensors(c10::IValue& value, c10::function_ref<at::Tensor(const at::Tensor&)> map) {
  if (value.isTensor()) {
    if (value.toTensor().defined()) value = map(value.toTensor());
  } else if (IsListOfTensors(value)) {
    c10::impl::GenericList mapped(value.toList().elementType());
    for (c10::IValue member : value.toListRef()) {
      MapTensors(member, map);
      mapped.push_back(std::move(member));
    }
    value = mapped;
  }
}

void HostView::ToHost(c10::IValue& argument) {
  if (argument.isDevice()) {
    if (argument.toDevice().type() == kSim) argument = c10::Device(c10::kCPU);
  } else if (argument.isStorage()) {
    argument = HostStorage(argument.toStorage());
  } else {
    MapTensors(argument, [this](const at::Tensor& tensor) { return HostTensor(tensor); });
  }
}

void HostView::CarryBack() {
  for (const auto& [storage, host] : storages_) {
    if (host.data() == storage.data() && host.nbytes() == storage.nbytes()) continue;
    // Only HostFacingAllocator can have grown it, so the new block is sim's already.
    c10::DataPtr grown = host.set_data_ptr({host.mutable_data(), c10::Device(c10::kCPU)});
    grown.unsafe_set_device(storage.device());
    storage.set_data_ptr_noswap(std::move(grown));
    storage.set_nbytes(host.nbytes());
  }
  for (const auto& [tensor, host] : tensors_) {
    if (tensor.is_same(host)) continue;
    c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
    if (c10::Storage storage = DeviceStorage(host.storage());
        !storage.is_alias_of(impl.storage())) {
      impl.set_storage_keep_dtype(std::move(storage));
    }
    if (host.sizes() != tensor.sizes() || host.strides() != tensor.strides() ||
        host.storage_offset() != tensor.storage_offset()) {
      impl.set_sizes_and_strides(host.sizes(), host.strides(), host.storage_offset());
    }
    if (host.is_conj() != tensor.is_conj()) impl._set_conj(host.is_conj());
    if (host.is_neg() != tensor.is_neg()) impl._set_neg(host.is_neg());
    CopyNames(*host.unsafeGetTensorImpl(), impl);
  }
}

void HostView::ToDevice(c10::IValue& result) {
  MapTensors(result, [this](const at::Tensor& host) { return DeviceTensor(host); });
}

at::Tensor HostView::HostTensor(const at::Tensor& tensor) {
  for (const auto& twins : tensors_) {
    if (twins.device.is_same(tensor)) return twins.host;
  }
  at::Tensor host =
      tensor.device().type() == kSim ? TensorOn(HostStorage(tensor.storage()), tensor) : tensor;
  tensors_.push_back({tensor, host});
  return host;
}

at::Tensor HostView::DeviceTensor(const at::Tensor& host) {
  for (const auto& twins : tensors_) {
    if (twins.host.is_same(host)) return twins.device;
  }
  if (device_.type() != kSim) return host;
  TORCH_CHECK_NOT_IMPLEMENTED(
      host.layout() == c10::kStrided && !host.is_quantized() && !host.is_nested(),
      "sparse, quantized and nested tensors are not implemented on sim");
  return TensorOn(DeviceStorage(host.storage()), host);
}

c10::Storage HostView::HostStorage(const c10::Storage& storage) {
  for (const auto& twins : storages_) {
    if (twins.device.is_alias_of(storage)) return twins.host;
  }
  TORCH_CHECK(storage.device_type() == kSim, "a sim tensor cannot use a storage on ",
              storage.device());
  c10::Storage host = NewStorage(storage.nbytes(), {storage.mutable_data(), c10::Device(c10::kCPU)},
                                 HostFacingAllocator(), storage.resizable());
  storages_.push_back({storage, host});
  return host;
}

c10::Storage HostView::DeviceStorage(const c10::Storage& host) {
  for (const auto& twins : storages_) {
    if (twins.host.is_alias_of(host)) return twins.device;
  }
  // A zero tensor has a size but no memory.
  const size_t bytes = host.data() == nullptr ? 0 : host.nbytes();
  c10::DataPtr data = DeviceAllocator()->allocate(bytes);
  if (bytes > 0) std::memcpy(data.get(), host.data(), bytes);
  c10::Storage storage = NewStorage(host.nbytes(), std::move(data), DeviceAllocator(), true);
  storages_.push_back({storage, host});
  return storage;
}

}  // namespace sim
