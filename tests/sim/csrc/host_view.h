// Shows sim tensors to a CPU kernel.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>
#include <c10/util/FunctionRef.h>
#include <c10/util/SmallVector.h>

namespace sim {

inline bool IsListOfTensors(const c10::IValue& value) {
  return value.isList() && (value.isTensorList() || value.isOptionalTensorList());
}

// Visits each defined tensor in a tensor or a list.
void ForEachTensor(const c10::IValue& value, c10::function_ref<void(const at::Tensor&)> visit);

bool HasNames(const c10::IValue& value);

// Replaces each defined tensor in a tensor or a list. A list is copied, since callers share theirs.
void MapTensors(c10::IValue& value, c10::function_ref<at::Tensor(const at::Tensor&)> map);

// Pairs the sim tensors of one call with CPU twins on the same memory, with the same strides,
// offset and lazy bits. Tensors that are the same, or share a storage, have twins that do too.
class HostView {
 public:
  // `device` gets the results that the kernel allocates, and must be the current one if it is sim.
  explicit HostView(c10::Device device) : device_(device) {}

  // Replaces the sim tensors, storage or device in an argument.
  void ToHost(c10::IValue& argument);

  // Repeats on the sim tensors what the kernel did to their twins: resize_, set_ and the like.
  void CarryBack();

  // Replaces the tensors in a result. Aliases of arguments stay aliases; the rest is copied.
  void ToDevice(c10::IValue& result);

 private:
  template <typename T>
  struct Twins {
    T device;
    T host;
  };

  at::Tensor HostTensor(const at::Tensor& tensor);
  at::Tensor DeviceTensor(const at::Tensor& host);
  c10::Storage HostStorage(const c10::Storage& storage);
  c10::Storage DeviceStorage(const c10::Storage& host);

  c10::Device device_;
  c10::SmallVector<Twins<at::Tensor>, 6> tensors_;
  c10::SmallVector<Twins<c10::Storage>, 6> storages_;
};

}  // namespace sim
