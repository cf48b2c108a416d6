// One dtype's recorded calls. worker/python/corpus_file.py writes the file and gives its layout.
#pragma once

#include <filesystem>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "worker/executor/calls/call.h"

namespace torchcts {

struct Group {
  // "opinfo" or "errors" for an OpInfo's samples; "overload" for calls gathered by overload.
  // Other kinds hold no calls, and only name an entry of PyTorch's module or optimizer database.
  std::string kind;
  std::string name;
  std::string op;
  // For "overload": where most of its calls were seen. opinfo, foreach, alias, sequence or part.
  std::string source;
  bool supported = false;
  bool differentiable = false;
  // Samples that a call cannot hold yet, such as sparse ones.
  int unrecordable = 0;
  // The overloads seen beneath the samples' composites, and in their backward passes.
  std::vector<std::string> beneath;
  std::string_view calls_json;
};

class Corpus {
 public:
  // Maps the file and verifies its checksum. Throws if it is missing or damaged.
  Corpus(const std::filesystem::path& path, Dtype dtype);

  const std::string& digest() const { return digest_; }
  const std::vector<Group>& groups() const { return groups_; }
  const Group* Find(std::string_view kind, std::string_view name) const;
  std::vector<Sample> Samples(const Group& group) const;

 private:
  Dtype dtype_;
  std::shared_ptr<void> mapping_;
  std::string_view file_;
  std::string digest_;
  std::vector<Group> groups_;
};

}  // namespace torchcts
