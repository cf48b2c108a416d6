#include "traits.h"

#include <algorithm>

namespace sim {
namespace {

std::vector<std::string> Without(const Operator& op, std::vector<std::string> names,
                                 c10::function_ref<bool(const c10::Argument&)> unfit) {
  std::erase_if(names, [&](const auto& name) { return unfit(op.arguments()[*op.Find(name)]); });
  return names;
}

}  // namespace

bool IsTensorArgument(const c10::Argument& argument) {
  const c10::Type* type = argument.type().get();
  while (type->kind() == c10::TypeKind::OptionalType || type->kind() == c10::TypeKind::ListType) {
    type = type->containedTypes()[0].get();
  }
  return type->kind() == c10::TypeKind::TensorType;
}

bool IsTarget(const c10::Argument& argument) {
  return argument.alias_info() != nullptr && argument.alias_info()->isWrite();
}

bool IsInput(const c10::Argument& argument) {
  return IsTensorArgument(argument) && !argument.is_out();
}

bool IsIndex(const c10::Argument& argument) {
  return IsInput(argument) &&
         Among(argument.name(),
               "index *indices mask condition *offsets offset2bag bag_size *lengths *pivots "
               "sorter targets repeats");
}

bool IsDim(const c10::Argument& argument) {
  return Among(argument.name(), "dim dims dim0 dim1 dim2 dimension axis");
}

bool IsOption(const c10::Argument& argument) {
  // These choose a place, an algorithm or a check, or are state that a forward pass saved.
  constexpr std::string_view kHints =
      "layout device pin_memory non_blocking generator memory_format sparse* sorted stable "
      "check_errors assume_unique implicit unsafe benchmark deterministic cudnn_enabled allow_tf32 "
      "half_to_float use_fast_accum total_L grad_factor driver compute_mode return_debug_mask "
      "running_* "
      "save_*";
  return !IsTarget(argument) && !Among(argument.name(), kHints) &&
         (argument.default_value() || argument.type()->kind() == c10::TypeKind::OptionalType ||
          argument.type()->kind() == c10::TypeKind::BoolType);
}

c10::IValue NeutralValue(const c10::Argument& option) {
  const bool flag = option.type()->kind() == c10::TypeKind::BoolType;
  return option.default_value().value_or(flag ? c10::IValue(false) : c10::IValue());
}

bool IsNeutral(const c10::Argument& option, const c10::IValue& value) {
  if (value.isTensor()) return !value.toTensor().defined();
  return SameValue(value, NeutralValue(option));
}

bool SameValue(const c10::IValue& a, const c10::IValue& b) {
  if (a.isScalar() && b.isScalar()) {
    return a.toScalar().toComplexDouble() == b.toScalar().toComplexDouble();
  }
  return a.isNone() || b.isNone() ? a.isNone() == b.isNone() : a == b;
}

c10::TypeKind KindOf(const c10::Argument& argument) {
  const c10::TypePtr& type = argument.real_type();
  return type->kind() == c10::TypeKind::OptionalType ? type->containedTypes()[0]->kind()
                                                     : type->kind();
}

bool IsView(const Operator& op) {
  return std::ranges::any_of(op.arguments(), [](const c10::Argument& argument) {
    return argument.alias_info() != nullptr && !IsTarget(argument);
  });
}

bool IsPointwise(const Operator& op) {
  // Tags are on some overloads only, and on no foreach operator.
  static const auto* families = [] {
    auto* found = new std::vector<std::string>;
    for (const Operator& other : Operators()) {
      if (other.handle.hasTag(at::Tag::pointwise)) found->push_back(other.family);
    }
    std::ranges::sort(*found);
    return found;
  }();
  return std::ranges::binary_search(*families, op.family) && !op.Is("max min equal");
}

bool HasTarget(const Operator& op) { return std::ranges::any_of(op.arguments(), IsTarget); }

bool HasOut(const Operator& op) {
  return std::ranges::any_of(op.arguments(), &c10::Argument::is_out);
}

bool HasInput(const Operator& op) { return std::ranges::any_of(op.arguments(), IsInput); }

bool Computes(const Operator& op) {
  return (HasTarget(op) || std::ranges::any_of(op.returns(), IsTensorArgument)) && !IsView(op) &&
         !op.handle.hasTag(at::Tag::inplace_view) &&
         !op.Is("empty* new_empty* *resize* set _unsafe_view unsafe_split* _efficientzerotensor");
}

bool IsDeterministic(const Operator& op) { return Computes(op) && !op.random; }

bool ReadsValues(const Operator& op) {
  return IsDeterministic(op) && HasInput(op) && !op.Is("*_like new_* zero fill");
}

bool TakesAnyRank(const Operator& op) {
  return ReadsValues(op) &&
         (IsPointwise(op) || std::ranges::any_of(op.arguments(), IsDim) ||
          op.Is("copy _to_copy sum prod mean max min all any median nanmedian nonzero masked_* "
                "index index_put _index_put_impl take put repeat constant_pad_nd *_layer_norm "
                "mse_loss* smooth_l1_loss* huber_loss* binary_cross_entropy* bucketize isin"));
}

bool TakesImages(const Operator& op) {
  if (GivesOneNumber(op) && !op.Is("dist")) return false;  // In any order, it is the same number.
  return TakesAnyRank(op) ||
         (ReadsValues(op) && op.Is("*2d* *3d* convolution* *batch_norm* *group_norm* *_shuffle "
                                   "*_unshuffle im2col tril triu"));
}

bool CombinesElements(const Operator& op) {
  return ReadsValues(op) && IsPointwise(op) && ArrayNames(op).size() > 1;
}

bool GivesOneNumber(const Operator& op) {
  return op.Is("dot vdot trace dist scalar_tensor _is_all_true _is_any_true _amp_update_scale") ||
         Among(op.name, "bucketize.Scalar* searchsorted.Scalar*") ||
         (op.Is("sum prod mean max min all any median nanmedian norm powsum") && !op.Has("dim"));
}

bool WritesTarget(const Operator& op) { return Computes(op) && HasTarget(op); }

bool WritesArray(const Operator& op) { return WritesTarget(op) && !GivesOneNumber(op); }

std::vector<std::string> InputNames(const Operator& op) {
  // These take only a shape from their `self`.
  const bool shape_only = op.Is(
                              "copy *pool2d_backward *pool3d_backward *_with_indices_backward "
                              "reflection_pad* replication_pad* nll_loss*") &&
                          op.Is("copy *_backward");
  std::vector<std::string> names;
  for (const c10::Argument& argument : op.arguments()) {
    if (IsInput(argument) && !(shape_only && argument.name() == "self")) {
      names.push_back(argument.name());
    }
  }
  return names;
}

std::vector<std::string> ValueNames(const Operator& op) {
  return Without(op, InputNames(op), IsIndex);
}

std::vector<std::string> ArrayNames(const Operator& op) {
  // The last two are told the strides that they read with.
  if (op.Is("linspace logspace _amp_update_scale as_strided_copy _reshape_alias_copy")) return {};
  return Without(op, InputNames(op), [&](const c10::Argument& argument) {
    return Among(argument.name(),
                 "total_weight lr grad_scale found_inf inv_scale state_steps observer_on "
                 "fake_quant_*") ||
           (Among(argument.name(), "scale zero_point") && op.Is("*per_tensor*")) ||
           (argument.name() == "value" && op.Is("*fill"));
  });
}

std::vector<std::string> ReadOnlyArrayNames(const Operator& op) {
  return Without(op, ArrayNames(op), IsTarget);
}

std::vector<std::string> ImageNames(const Operator& op) {
  return Without(op, ArrayNames(op), [&](const c10::Argument& argument) {
    const std::string& name = argument.name();
    return Among(name, "bias running_* save_* mean rstd boundaries") ||
           (name == "weight" && op.Is("*_norm *_norm_* nll_loss*")) ||
           (name == "target" && op.Is("nll_loss*")) || (name == "index" && op.Is("index_*"));
  });
}

}  // namespace sim
