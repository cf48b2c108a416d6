// One precondition broken at a time. Where CPU then raises, the device must.
#include "worker/executor/base/tensors.h"
#include "worker/executor/base/text.h"
#include "worker/executor/device/placement.h"
#include "worker/executor/vary/fill.h"
#include "worker/executor/vary/variation.h"

namespace torchcts {
namespace {

void SetLast(Operand& operand, int64_t index) {
  const at::Tensor values = Packed(operand.values);
  values.view({-1})[-1].fill_(index);
  operand.Set(values);
}

void ListMismatches(const Call& call, const Axes& axes, Changes& changes) {
  for (const AxisGroup& group : axes) {
    for (size_t i = 1; i < group.slots.size(); ++i) {
      const Slot slot = group.slots[i];
      const std::string name =
          slot.operand >= 0 ? call.OperandName(slot.operand) : call.op->params[slot.param].name;
      for (const int64_t extent : {group.extent + 2, group.extent - 1}) {
        if (extent < 2) continue;  // An extent of 1 broadcasts.
        const std::string change =
            Cat(name, '.', slot.position, extent > group.extent ? ":longer" : ":shorter");
        changes.push_back({change, "", [=](Trial& trial, Rng& rng) {
                             return Resize(trial.call, {{.slots = {slot}}}, {extent}, INT64_MAX,
                                           rng);
                           }});
      }
    }
  }
}

// A target of another kind than the result. It is no narrower, in case CPU writes without a check.
void ListWrongTarget(const Call& call, Changes& changes) {
  if (!call.op->has_out || call.operands.empty()) return;
  const Dtype result = call.operands.back().values.scalar_type();
  if (result == Dtype::ComplexDouble || !call.ParamOf(call.operands.back()).is_out) return;
  Dtype dtype = c10::elementSize(result) > 4 ? Dtype::Double : Dtype::Float;
  if (IsInexact(result)) dtype = Dtype::Long;
  // An elementwise integer goes into any float, and these do check.
  if (call.op->pointwise && c10::isIntegralType(result, /*includeBool=*/false)) dtype = Dtype::Bool;
  changes.push_back({Cat("out:", DtypeName(dtype)), "", [dtype](Trial& trial, Rng&) {
                       Operand& target = trial.call.operands.back();
                       target.Set(Poison(target.values.sizes(), dtype, 0));
                       return true;
                     }});
}

// Integers beside floats, where nothing promotes them.
void ListWrongInput(const Call& call, Changes& changes) {
  const std::vector<int> inputs = call.DataOperands();
  if (inputs.size() < 2 || call.op->pointwise || call.op->foreach) return;
  const at::Tensor& values = call.operands[inputs[1]].values;
  if (!values.is_floating_point() || values.dim() == 0) return;
  changes.push_back(
      {call.OperandName(inputs[1]) + ":int64", "", [input = inputs[1]](Trial& trial, Rng&) {
         Operand& operand = trial.call.operands[input];
         operand.Set(Cast(operand.values, Dtype::Long));
         return true;
       }});
}

// A vector where one number is meant.
void ListVectorsForNumbers(const Call& call, Changes& changes) {
  for (int i = 0; i < std::ssize(call.operands) && !call.op->pointwise; ++i) {
    if (call.operands[i].values.dim() > 0 || call.IsWritten(i) ||
        call.ParamOf(call.operands[i]).is_index)
      continue;
    changes.push_back({call.OperandName(i) + ":vector", "", [i](Trial& trial, Rng&) {
                         Operand& operand = trial.call.operands[i];
                         operand.Set(Repeated(operand.values, 2));
                         return true;
                       }});
  }
}

void ListFarIndex(const Call& call, Changes& changes) {
  const Operand* indices = call.Tensor("indices");
  if (indices == nullptr || indices->values.numel() == 0) return;
  changes.push_back(
      {"indices:index_far", "", [i = indices - call.operands.data()](Trial& trial, Rng&) {
         SetLast(trial.call.operands[i], 1 << 20);
         return true;
       }});
}

void ListShortLists(const Call& call, Changes& changes) {
  for (int i = 1; i < std::ssize(call.args) && call.op->foreach; ++i) {
    if (call.op->params[i].kind != Param::kTensorList || call.args[i].operands.size() < 2) continue;
    changes.push_back({call.op->params[i].name + ":shorter", "", [i](Trial& trial, Rng&) {
                         trial.call.args[i].operands.pop_back();
                         trial.call.DropUnusedOperands();
                         return true;
                       }});
  }
}

void ListPreconditions(const Call& call, const Surroundings& around, Changes& changes) {
  ListWrongTarget(call, changes);
  ListWrongInput(call, changes);
  if (call.op->rules.Names(Rule::kUnchecked, "checks_indices")) ListFarIndex(call, changes);
  // A dtype is checked where nothing else is.
  if (call.op->rules.Has(Rule::kUnchecked)) return;
  ListMismatches(call, around.axes, changes);
  ListShortLists(call, changes);
  ListVectorsForNumbers(call, changes);
  for (int i = 0; i < std::ssize(call.args) && !call.operands.empty(); ++i) {
    const Param& param = call.op->params[i];
    if (!param.IsDim() || call.operands[0].values.dim() == 0) continue;
    const int64_t rank = call.operands[0].values.dim();
    for (const int64_t dim : {rank, rank + 1, -rank - 2}) {
      changes.push_back({Cat(param.name, '=', dim), "",
                         [=, list = param.kind == Param::kIntList](Trial& trial, Rng&) {
                           trial.call.args[i].value =
                               list ? c10::IValue(std::vector{dim}) : c10::IValue(dim);
                           return true;
                         },
                         Cat(param.name, dim == rank ? "=rank"
                                         : dim < 0   ? "<"
                                                     : ">")});
    }
  }
  // Last, and few: on CUDA a bad index breaks every later call.
  for (int i = 0; i < std::ssize(call.operands); ++i) {
    const int64_t bound = IndexBound(call, i);
    if (bound == 0 || call.operands[i].values.numel() == 0) continue;
    for (const int64_t index : {bound, -bound - 1}) {
      const char* kind = index < 0 ? ":index_below" : ":index_at_size";
      changes.push_back({call.OperandName(i) + kind, "",
                         [=](Trial& trial, Rng&) {
                           SetLast(trial.call.operands[i], index);
                           return true;
                         },
                         kind});
    }
  }
}

bool HasPreconditions(const Call& call, Dtype) {
  return call.op->has_out || call.DataOperands().size() > 1 ||
         (!call.operands.empty() && std::ranges::any_of(call.op->params, [](const Param& param) {
           return param.IsDim() || param.IsSize() || param.is_index;
         }));
}

}  // namespace

const Variation kPreconditions = {.name = "preconditions",
                                  .list = ListPreconditions,
                                  .fits = HasPreconditions,
                                  .needs_axes = true,
                                  .keeps_targets = true,
                                  .crossed = false,
                                  .safe = true};

}  // namespace torchcts
