#include "worker/executor/references/reference.h"

namespace torchcts {

void Arguments::Set(const std::string& name, const c10::IValue& value) {
  const auto widen = [&](const at::Tensor& given) {
    const at::Tensor dense = given.detach().to_dense();
    return dense.is_floating_point() ? dense.to(at::kDouble).clone().requires_grad_(tracked_)
                                     : dense;
  };
  if (value.isTensorList()) {
    std::vector<at::Tensor> tensors = value.toTensorVector();
    for (at::Tensor& tensor : tensors) tensor = widen(tensor);
    values_[name] = tensors;
  } else if (value.isTensor()) {
    if (value.toTensor().defined()) values_[name] = widen(value.toTensor());
  } else if (!value.isNone()) {
    values_[name] = value;
  }
}

at::Tensor Arguments::operator[](const std::string& name) const {
  return Has(name) ? Tensors(name).at(0) : at::Tensor();
}

at::Tensor Arguments::Or(const std::string& name, const at::Tensor& stand_in) {
  if (!Has(name)) Set(name, stand_in);
  return (*this)[name];
}

std::vector<at::Tensor> Arguments::Tensors(const std::string& name) const {
  const c10::IValue& value = values_.at(name);
  return value.isTensor() ? std::vector{value.toTensor()} : value.toTensorVector();
}

bool Arguments::Flag(const std::string& name, bool otherwise) const {
  return Has(name) ? values_.at(name).toBool() : otherwise;
}

int64_t Arguments::Int(const std::string& name, int64_t otherwise) const {
  return Has(name) ? values_.at(name).toInt() : otherwise;
}

double Arguments::Real(const std::string& name, double otherwise) const {
  return Has(name) ? values_.at(name).toScalar().toDouble() : otherwise;
}

std::vector<int64_t> Arguments::Ints(const std::string& name, int64_t count,
                                     int64_t otherwise) const {
  std::vector<int64_t> ints;
  if (Has(name) && values_.at(name).isTensor()) {
    for (const at::Tensor& element : (*this)[name].unbind())
      ints.push_back(element.item().toLong());
  } else if (Has(name)) {
    ints = values_.at(name).toIntVector();
  }
  if (ints.size() <= 1) ints.assign(count, ints.empty() ? otherwise : int64_t{ints[0]});
  return ints;
}

References& AllReferences() {
  static References references = [] {
    References all;
    for (const auto add : {AddAttentionReferences, AddImageReferences, AddNormReferences,
                           AddRecurrentReferences, AddProductReferences, AddOtherReferences}) {
      add(all);
    }
    return all;
  }();
  return references;
}

at::Tensor AlongChannels(const at::Tensor& vector, const at::Tensor& like) {
  std::vector<int64_t> sizes(like.dim(), 1);
  sizes[1] = -1;
  return vector.reshape(sizes);
}

}  // namespace torchcts
