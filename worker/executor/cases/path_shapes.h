// The cases of the path-shape corpus, which is read when one of these is first called. They throw
// if it is malformed.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "worker/executor/cases/catalog.h"

namespace torchcts {

void ListPathShapes(Dtype dtype, std::vector<CaseInfo>& cases);

// `name` is the second part of an id. Nullopt if the corpus has no such call in this dtype.
std::optional<Subject> LoadPathShape(const std::string& name, Dtype dtype, uint64_t seed);

}  // namespace torchcts
