// The path-shape corpus: contracts/path_shapes/. This folder needs no libtorch, since the client
// reads the corpus with it too.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "worker/executor/shapes/runners.h"

namespace torchcts::shapes {

// Within the share folder.
inline constexpr char kFolder[] = "contracts/path_shapes";
// The third part of a case's id.
inline constexpr char kForwardCheck[] = "path_shape";
inline constexpr char kBackwardCheck[] = "path_shape_backward";
// The suites that have those checks.
inline constexpr const char* kSuites[] = {"operators", "workloads"};

// Counts of rows. "Default" is the tiers that run unasked.
struct Budget {
  int default_target = 0;
  int heavy_target = 0;
  int default_max = 0;
  int total_max = 0;
};

struct Level {
  int number = 0;
  std::string reason;
};

struct Family {
  std::string name;
  std::string suite;
  Level level;
  Budget budget;
};

struct Tier {
  std::string name;
  // A row has the higher of this and its family's.
  Level level;
  int max_tensor_mb = 0;
  // Added to its rows' own.
  Words categories;
};

struct CostClass {
  std::string name;
  int max_kb = 0;
};

// corpus.jsonc.
struct Index {
  std::vector<Family> families;
  std::vector<Tier> tiers;
  std::vector<CostClass> cost_classes;
  Words roles;
  Dtypes dtypes;
  Budget budget;
  // The strict budget: shares, in percent, of a count of cases.
  int baseline = 0;
  int default_percent = 0;
  int total_percent = 0;
};

struct Row {
  std::string id;
  // The file and the entry, for messages.
  std::string origin;
  std::string family;
  std::string runner;
  std::string suite;
  Level level;
  std::string tier;
  std::string cost_class;
  Words dtypes;
  std::string dtype_group;
  std::string role;
  Words categories;
  std::string intent;
  std::string note;
  Json shape;
  std::string layout;
  std::vector<Call> calls;
  // Of the hungriest call, in the widest dtype.
  Memory memory;

  // What it is selected by, each as "KEY=VALUE".
  Words Labels() const;
  // The second part of the ids of one of its calls.
  std::string Name(const Call& call) const;
  bool HasBackward(const Call& call) const;
};

struct Corpus {
  Index index;
  std::vector<Row> rows;
  // One for each file or row that was left out, with its place.
  Words problems;
};

// Does not throw on what a file holds.
Corpus ReadCorpus(const std::filesystem::path& folder);

// Rounded up.
int Megabytes(double bytes);

}  // namespace torchcts::shapes
