// Puts a row's values into a runner's pattern.
#pragma once

#include "worker/executor/shapes/fields.h"

namespace torchcts::shapes {

// A copy of `pattern` in which each string "$EXPRESSION" is replaced by its value; within a list,
// a value that is a list is spliced in. An expression is a name in `values`, which may hold
// patterns themselves, or arithmetic on whole numbers and lists of them: + - * / %, parentheses,
// len(LIST), prod(LIST) and broadcast(LIST, LIST). Division rounds towards zero. Throws.
Json Substitute(const Json& pattern, const Json& values);

}  // namespace torchcts::shapes
