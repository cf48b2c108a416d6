// What a case is about: the calls of one OpInfo, one overload or one authored entry, in one dtype.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "worker/executor/calls/corpus.h"

namespace torchcts {

struct Subject {
  enum Kind {
    kOpInfo,       // An OpInfo's samples.
    kErrorInputs,  // Those of its calls that must raise.
    kOverload,     // An overload that no OpInfo calls by itself: harvested, or a derived twin.
    kPrimitive,    // contracts/primitives.jsonc.
    kRandom,       // contracts/random.jsonc, and the twins of those calls.
    kPathShape,    // One call of contracts/path_shapes/. The Library does not hold these.
    kModel,        // One overload's calls in a recording. Nor these.
  };

  Kind kind = kOpInfo;
  Dtype dtype = Dtype::Float;
  // The operator part of an id: "div.floor_rounding", "add.out", "sin_.default".
  std::string name;
  // CaseInfo.op.
  std::string op;
  // For kOverload: out, inplace, copy, foreach, alias or functional.
  std::string form;
  // Set for kOpInfo and kErrorInputs.
  const Group* group = nullptr;
  std::vector<Sample> samples;
  // The samples that are worth varying: not the steps of a Python function that are another
  // OpInfo's own operator.
  std::vector<size_t> variable;
  // Raises Trial::max_bytes, for unvaried calls that are large on purpose.
  size_t max_bytes = 0;
  // Some come from PyTorch's samples, and not from our tables.
  bool has_recorded_calls = false;
};

// A few samples have millions of elements. They run forward as they are, and no further.
bool IsBulky(const Call& call);

// The overloads that a call in our tables names, or carries over to. It reads no corpus.
std::set<std::string> AuthoredOverloads();

// Finds subjects in the corpus folder and the authored tables. Throws if a corpus is unusable.
class Library {
 public:
  explicit Library(std::filesystem::path corpus_dir) : corpus_dir_(std::move(corpus_dir)) {}

  std::filesystem::path CorpusPath(Dtype dtype) const;
  // Only the last dtype's corpus stays mapped; subjects of an earlier one must not be used.
  const Corpus& CorpusOf(Dtype dtype);
  // Forgets the mapped corpus, whose file may have been recorded again.
  void Close() { corpus_.reset(); }

  std::vector<std::string> Names(Subject::Kind kind, Dtype dtype);
  // Nullopt if there is no such subject, as for a twin that no call carries over to.
  std::optional<Subject> Load(Subject::Kind kind, const std::string& name, Dtype dtype);

 private:
  std::optional<Subject> LoadRecorded(Subject subject);
  void LoadOverload(const Operator& op, Subject& subject);

  std::filesystem::path corpus_dir_;
  Dtype corpus_dtype_ = Dtype::Undefined;
  std::unique_ptr<Corpus> corpus_;
};

}  // namespace torchcts
