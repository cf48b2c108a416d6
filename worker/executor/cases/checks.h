// Every check: the third part of a case's id, with its suite, level and variations.
#pragma once

#include <string>
#include <vector>

#include "worker/executor/calls/subject.h"
#include "worker/executor/vary/variation.h"

namespace torchcts {

struct Check {
  const char* suite;
  // Empty: the subject's form, as in generated/add.out/out.
  const char* name;
  int level;
  Subject::Kind subjects;
  std::vector<const Variation*> variations;
  std::vector<const char*> capabilities;
  Trial::Expect expect = Trial::kResult;
  // Every sample runs as it is, before any variation. Such a case decides a contract entry.
  bool plain = false;
  // Only essential changes, on few samples: for twins and gradients, whose shapes and values the
  // forward operator has been through in full.
  bool light = false;
  // For the large tier: the elements of its largest tensor.
  double large_elements = 0;
  Trial::Derivative derivative = Trial::kFirst;
  // As for HasDtype(). Null: all.
  const char* dtypes = nullptr;

  std::string NameFor(const Subject& subject) const { return *name != '\0' ? name : subject.form; }
};

const std::vector<Check>& Checks();

// Whether the variation may be used on this call.
bool Suits(const Variation& variation, const Call& call, Trial::Expect expect);

}  // namespace torchcts
