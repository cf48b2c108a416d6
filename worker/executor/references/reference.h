// Our own answers for operators that CPU cannot run, in float64 and from plain operators.
#pragma once

#include <ATen/TensorOperators.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace torchcts {

using NamedValues = std::map<std::string, c10::IValue>;

// A call's arguments by name. One that the overload lacks reads like None.
class Arguments {
 public:
  // `tracked`: each floating tensor becomes a leaf that gathers a gradient.
  explicit Arguments(bool tracked) : tracked_(tracked) {}

  // Floating tensors are widened, and sparse ones made dense.
  void Set(const std::string& name, const c10::IValue& value);
  void Forget(const std::string& name) { values_.erase(name); }
  const NamedValues& all() const { return values_; }

  bool Has(const std::string& name) const { return values_.contains(name); }
  // Undefined for None; the first of a list.
  at::Tensor operator[](const std::string& name) const;
  // A stand-in for None gets a gradient, as the argument would.
  at::Tensor Or(const std::string& name, const at::Tensor& stand_in);
  std::vector<at::Tensor> Tensors(const std::string& name) const;
  bool Flag(const std::string& name, bool otherwise = false) const;
  int64_t Int(const std::string& name, int64_t otherwise) const;
  double Real(const std::string& name, double otherwise) const;
  // From a list or a tensor. One number stands for all `count`.
  std::vector<int64_t> Ints(const std::string& name, int64_t count, int64_t otherwise) const;

 private:
  bool tracked_;
  NamedValues values_;
};

using Reference = std::function<NamedValues(Arguments&)>;
using References = std::map<std::string, Reference>;

// Not const, so that a test can break one.
References& AllReferences();

// The parts of that table, a file each.
void AddAttentionReferences(References& all);
void AddImageReferences(References& all);
void AddNormReferences(References& all);
void AddRecurrentReferences(References& all);
void AddProductReferences(References& all);
void AddOtherReferences(References& all);

// A vector, shaped to broadcast along axis 1 of `like`.
at::Tensor AlongChannels(const at::Tensor& vector, const at::Tensor& like);

}  // namespace torchcts
