#include "worker/executor/scenes/script_values.h"

#include <ATen/ops/empty.h>
#include <ATen/record_function.h>

#include "worker/executor/base/tensors.h"
#include "worker/executor/base/text.h"
#include "worker/executor/device/placement.h"
#include "worker/executor/versions.h"

namespace torchcts {
namespace {

std::optional<c10::IValue> Coerce(const c10::IValue& value, const c10::TypePtr& type) {
  if (const auto optional = type->cast<c10::OptionalType>())
    return value.isNone() ? std::optional(value) : Coerce(value, optional->getElementType());
  if (const auto list = type->cast<c10::ListType>()) {
    if (!value.isList()) return std::nullopt;
    c10::impl::GenericList items(list->getElementType());
    for (const c10::IValue& item : value.toListRef()) {
      const std::optional<c10::IValue> fitted = Coerce(item, list->getElementType());
      if (!fitted) return std::nullopt;
      items.push_back(*fitted);
    }
    return items;
  }
  if (type->cast<c10::FloatType>() && value.isInt()) return static_cast<double>(value.toInt());
  const bool fits =
      type->cast<c10::TensorType>() ? value.isTensor() : value.type()->isSubtypeOf(*type);
  return fits ? std::optional(value) : std::nullopt;
}

bool IsSparse(const at::Tensor& tensor) {
  return tensor.layout() != c10::kStrided && !tensor.is_mkldnn();
}

void ShowTensor(Scene& scene, const std::string& name, const at::Tensor& tensor) {
  if (!tensor.defined()) {
    // A device may give what CPU leaves out, and the two records must stay in step.
    scene.Tell(Cat("the kind of ", name), "");
    return scene.Show(name, tensor);
  }
  const std::string kind = tensor.is_nested()      ? "nested"
                           : tensor.is_quantized() ? c10::toString(tensor.scalar_type())
                                                   : "plain";
  scene.Tell(Cat("the kind of ", name), kind + NamesOf(tensor));
  if (tensor.is_nested()) return ShowValue(scene, name, tensor.unbind());
  if (tensor.is_quantized()) {
    scene.Show(Cat("the integers of ", name), tensor.int_repr(), "exact");
    return scene.Show(name, tensor.dequantize());
  }
  NeedDtype(scene, tensor.scalar_type());
  if (IsSparse(tensor)) {
    scene.Tell(Cat("the dense rank of ", name), Cat(tensor.dense_dim()));
    const size_t broken = scene.record().broken.size();
    RequireWellFormed(scene, tensor);
    if (scene.record().broken.size() > broken) return;  // Making it dense might crash.
  }
  scene.Show(name, WithoutNames(tensor));
}

}  // namespace

c10::IValue ListOf(const Stack& items) {
  c10::impl::GenericList list(c10::AnyType::get());
  for (const c10::IValue& item : items) list.push_back(item);
  return list;
}

Stack Bind(const c10::FunctionSchema& schema,
           const std::vector<std::pair<std::string, c10::IValue>>& given) {
  const auto misfit = [&](const std::string& what) {
    return NotApplicable{"unavailable_in_pytorch_runtime",
                         c10::str("the call does not fit ", schema, ": ", what)};
  };
  const std::vector<c10::Argument>& params = schema.arguments();
  std::vector<std::optional<c10::IValue>> slots(params.size());
  for (size_t i = 0; i < params.size(); ++i) slots[i] = params[i].default_value();
  for (size_t i = 0; i < given.size(); ++i) {
    const auto& [name, value] = given[i];
    const size_t place =
        name.empty() ? i : std::ranges::find(params, name, &c10::Argument::name) - params.begin();
    if (place >= params.size()) throw misfit(name.empty() ? "too many arguments" : name);
    slots[place] = Coerce(value, params[place].type());
  }
  Stack stack;
  for (size_t i = 0; i < params.size(); ++i) {
    if (!slots[i]) throw misfit(params[i].name());
    stack.push_back(*slots[i]);
  }
  return stack;
}

std::vector<at::Tensor> ContentsOf(const c10::IValue& value) {
  const at::DisableRecordFunctionGuard our_own_copy;
  std::vector<at::Tensor> contents;
  if (value.isList()) {
    for (const c10::IValue& item : value.toListRef())
      std::ranges::move(ContentsOf(item), std::back_inserter(contents));
  }
  if (!value.isTensor() || !value.toTensor().defined()) return contents;
  const at::Tensor tensor = WithoutNames(value.toTensor());
  if (tensor.key_set().has(c10::DispatchKey::Batched)) return contents;
  if (tensor.is_nested()) return ContentsOf(tensor.unbind());
  if (tensor.is_quantized()) return ContentsOf(tensor.int_repr());
  return {tensor.layout() == c10::kStrided ? ReadBack(tensor)
                                           : Packed(tensor.detach().cpu().to_dense())};
}

std::optional<bool> SharesStorage(const c10::IValue& result, const c10::IValue& input) {
  if (result.isList()) return SharesStorage(result.toListRef().at(0), input);
  if (!result.isTensor() || !input.isTensor() || !result.toTensor().has_storage())
    return std::nullopt;
  const at::Tensor& base = input.toTensor();
  if (base.layout() == c10::kStrided) return result.toTensor().is_alias_of(base);
  // A sparse tensor's indices are integers, and its values are not.
  if (!result.toTensor().is_floating_point()) return std::nullopt;
  return result.toTensor().is_alias_of(base.is_sparse() ? base._values() : base.values());
}

void NeedDtype(const Scene& scene, Dtype dtype) {
  const Scene::Setup& setup = scene.setup();
  // CPU's side has asked for all that is right, so another dtype from the device is a failure.
  if (setup.device != nullptr || dtype == setup.working ||
      setup.settings.Admits(dtype, setup.tested))
    return;
  throw NotApplicable{"dtype_not_listed",
                      Cat("it needs ", DtypeName(dtype), ", which is not claimed")};
}

void ShowValue(Scene& scene, const std::string& name, const c10::IValue& value) {
  if (value.isTensor()) return ShowTensor(scene, name, value.toTensor());
  if (!value.isList()) return scene.Tell(name, c10::str(value));
  int place = 0;
  for (const c10::IValue& item : value.toListRef())
    ShowValue(scene, Cat(name, '[', place++, ']'), item);
}

c10::IValue TargetLike(const c10::IValue& result, c10::Device device) {
  const at::DisableRecordFunctionGuard our_own_copy;
  if (result.isTensorList()) {
    std::vector<at::Tensor> targets = result.toTensorVector();
    for (at::Tensor& target : targets) target = TargetLike(target, device).toTensor();
    return targets;
  }
  const at::Tensor& like = result.toTensor();
  if (!like.defined()) return at::empty({0}, at::device(device));
  if (like.is_quantized()) return like.clone().fill_(1);
  // A compressed target must have the result's number of elements already.
  if (like.is_sparse()) {
    return Poison(like.sizes(), like.scalar_type(), 1)
        .to_sparse(like.sparse_dim())
        .to(like.device());
  }
  if (like.is_nested() || like.layout() != c10::kStrided) return like.detach().mul(-3);
  return Placed({Poison(like.sizes(), like.scalar_type(), 0)}, {like.device()}).tensor();
}

void RequireWellFormed(Scene& scene, const at::Tensor& sparse) {
  const at::Tensor host = sparse.detach().cpu();
  const bool by_rows = host.layout() == c10::kSparseCsr || host.layout() == c10::kSparseBsr;
  const std::optional<Finding> problem = Catch([&] {
    if (host.is_sparse()) {
      CallForAll("_validate_sparse_coo_tensor_args",
                 {host._indices(), host._values(), host.sizes(), host.is_coalesced()});
    } else {
      CallForAll("_validate_sparse_compressed_tensor_args",
                 {by_rows ? host.crow_indices() : host.ccol_indices(),
                  by_rows ? host.col_indices() : host.row_indices(), host.values(), host.sizes(),
                  host.layout()});
    }
  });
  scene.Require(!problem, "the result is malformed: " + problem.value_or(Finding()).message,
                "wrong_layout");
}

}  // namespace torchcts
