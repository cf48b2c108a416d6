// The path-shape selectors, and the labels that they become.
#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <string>
#include <vector>

#include "torchcts/v1/run.pb.h"

namespace CLI {
class App;
}  // namespace CLI

namespace torchcts {

namespace shapes {
struct Corpus;
}  // namespace shapes

// As typed.
struct PathShapeOptions {
  // By a label's key.
  std::map<std::string, std::vector<std::string>> values;
  bool all_tiers = false;
  bool only_path_shapes = false;
};

// --path-shape-family and the rest, with --all-resource-tiers; and --family and the rest.
void AddPathShapeFlags(CLI::App& command, PathShapeOptions& options);
void AddShortPathShapeFlags(CLI::App& command, PathShapeOptions& options);

// InvalidArgument for a value that no row has. The second reads the installed corpus, and only if
// a selector was given.
absl::Status SelectPathShapes(const PathShapeOptions& options, const shapes::Corpus& corpus,
                              v1::Selection& selection);
absl::Status SelectPathShapes(const PathShapeOptions& options, v1::Selection& selection);

// For completion: the values of each selector but --case, under both of its flags.
std::map<std::string, std::vector<std::string>> PathShapeFlagValues();

}  // namespace torchcts
