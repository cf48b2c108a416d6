// One ATen overload: what its schema says, and what our tables add.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "worker/executor/calls/rules.h"

namespace torchcts {

inline constexpr std::string_view kNamespace = "aten::";

struct Param {
  enum Kind {
    kTensor,
    kTensorList,
    kOptionalTensorList,
    kScalar,
    kScalarList,
    kInt,
    kIntList,
    kFloat,
    kFloatList,
    kBool,
    kBoolList,
    kString,
    kDtype,
    kMemoryFormat,
    kLayout,
    kDevice,
    kGenerator,
    kOther,
  };

  std::string name;
  Kind kind = kOther;
  bool optional = false;
  bool written = false;
  bool is_out = false;
  // Its values are positions in another argument: Rule::kIndexes.
  bool is_index = false;
  // Its values have a structure that a variation would break: Rule::kFixed.
  bool is_fixed = false;
  // The 2 of int[2], for which one number may stand.
  int length = 1;
  std::optional<c10::IValue> default_value;

  bool HoldsTensors() const { return kind <= kOptionalTensorList; }
  // An axis, or a list of them.
  bool IsDim() const;
  // An extent, or a list of them.
  bool IsSize() const;
};

struct Operator {
  c10::OperatorHandle handle;
  std::string name;    // "aten::add_.Tensor"
  std::string base;    // "add_"
  std::string family;  // "add"
  Rules rules;
  std::vector<Param> params;
  bool has_out = false;
  bool in_place = false;
  bool foreach = false;
  bool pointwise = false;
  // It may draw random numbers.
  bool seeded = false;
  // Its schema lets a result share an input's storage without writing to it.
  bool returns_view = false;
  // Its meaning depends on strides, so the reference gets the device's layouts.
  bool layout_dependent = false;

  // The parameter's position, or -1.
  int Find(std::string_view param) const;
};

// Null if this PyTorch has no such overload. The pointer lasts for ever.
const Operator* FindOperator(const std::string& name);

// The overloads that share a family: add.Tensor, add.out, add_.Scalar, _foreach_add.List.
std::vector<const Operator*> Family(const std::string& family);

// Those of one name, such as "add", with no cost for their rules.
std::vector<c10::OperatorHandle> OverloadsOf(const std::string& base);

// The operator part of a case's id. ".default" keeps an overload's name apart from an OpInfo's.
std::string SubjectName(const std::string& overload);
// The reverse.
std::string OverloadOfSubject(std::string name);

// Every family and "family.overload" of this PyTorch, as rules name them.
std::vector<std::string> AllRuleNames();

}  // namespace torchcts
