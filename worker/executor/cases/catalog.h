// The cases that the executor offers for one dtype.
#pragma once

#include <string>
#include <vector>

#include "worker/executor/calls/subject.h"

namespace torchcts {

// As in case.proto.
struct CaseInfo {
  struct ModelCalls {
    std::string recording;
    std::string overload;
    int64_t calls = 0;
    int64_t total_calls = 0;
    bool incomplete = false;
  };

  std::string id;
  std::string suite;
  std::string op;
  std::string check;
  std::string dtype;
  int level = 0;
  std::vector<std::string> capabilities;
  std::vector<std::string> overloads;
  int cost = 1;
  std::string contract_key;
  bool defines_contract = false;
  std::string not_run_reason;
  std::string not_run_detail;
  std::string group;
  int large_tensor_mb = 0;
  int tensor_mb = 0;
  int device_memory_mb = 0;
  int host_memory_mb = 0;
  std::vector<std::string> labels;
  std::string gate;
  std::vector<std::string> proven_gates;
  bool authored = false;
  ModelCalls model;
};

// Runs no operator under test, so it cannot crash in one. The cases of one subject are together.
std::vector<CaseInfo> ListCases(Library& library, Dtype dtype);

// The checks that vary a subject which the Library does not hold.
void ListVariations(const Subject& subject, std::vector<CaseInfo>& cases);

}  // namespace torchcts
