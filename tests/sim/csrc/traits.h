// What names and schemas tell of operators and their arguments: where each kind of fault fits.
#pragma once

#include <string>
#include <vector>

#include "operator.h"

namespace sim {

bool IsTensorArgument(const c10::Argument& argument);
// An out= argument, or one changed in place.
bool IsTarget(const c10::Argument& argument);
// A tensor argument whose values go into the result: any but an out= argument.
bool IsInput(const c10::Argument& argument);
// An input that holds positions or flags rather than values.
bool IsIndex(const c10::Argument& argument);
bool IsDim(const c10::Argument& argument);
// An argument that a kernel could leave at a neutral value, and that is meant to change results.
bool IsOption(const c10::Argument& argument);
// An option's default; failing that, None or false.
c10::IValue NeutralValue(const c10::Argument& option);
bool IsNeutral(const c10::Argument& option, const c10::IValue& value);
// For values that hold no tensor. 1 and 1.0 are the same.
bool SameValue(const c10::IValue& a, const c10::IValue& b);
// The argument's type, with any `?` taken off.
c10::TypeKind KindOf(const c10::Argument& argument);

bool IsView(const Operator& op);
bool IsPointwise(const Operator& op);
bool HasTarget(const Operator& op);
bool HasOut(const Operator& op);
bool HasInput(const Operator& op);
// Writes values into tensors, unlike views, `empty` and `resize_`.
bool Computes(const Operator& op);
// Computes, and always the same.
bool IsDeterministic(const Operator& op);
// Is deterministic, from the values of its inputs.
bool ReadsValues(const Operator& op);
// Reads values, and takes inputs of any rank.
bool TakesAnyRank(const Operator& op);
// Reads values, and takes inputs of rank 4 or 5.
bool TakesImages(const Operator& op);
// Reads values, and is pointwise over two or more tensors.
bool CombinesElements(const Operator& op);
bool GivesOneNumber(const Operator& op);
// Computes into an out= or in-place argument.
bool WritesTarget(const Operator& op);
// The same, where that can hold several elements.
bool WritesArray(const Operator& op);

// The names of the inputs that are read.
std::vector<std::string> InputNames(const Operator& op);
// Less the indices and masks.
std::vector<std::string> ValueNames(const Operator& op);
// Less those that hold one number.
std::vector<std::string> ArrayNames(const Operator& op);
// The arrays that are not also written.
std::vector<std::string> ReadOnlyArrayNames(const Operator& op);
// The arrays that can be of rank 4 or 5.
std::vector<std::string> ImageNames(const Operator& op);

}  // namespace sim
