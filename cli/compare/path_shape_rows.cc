#include "cli/compare/path_shape_rows.h"

#include <map>

#include "proto/shared/paths.h"
#include "worker/executor/shapes/corpus.h"

namespace torchcts {

bool IsPathShape(const v1::CaseInfo& info) {
  return info.check() == shapes::kForwardCheck || info.check() == shapes::kBackwardCheck;
}

std::optional<PathShapeRow> FindPathShape(const std::string& name) {
  static const std::map<std::string, PathShapeRow> rows = [] {
    std::map<std::string, PathShapeRow> by_name;
    const shapes::Corpus corpus = shapes::ReadCorpus(ShareDir() / shapes::kFolder);
    for (const shapes::Row& row : corpus.rows) {
      for (const shapes::Call& call : row.calls) {
        by_name[row.Name(call)] = {call.opinfo, row.Labels(), row.intent};
      }
    }
    return by_name;
  }();
  const auto found = rows.find(name);
  return found == rows.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace torchcts
