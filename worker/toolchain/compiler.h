// The user's C++ compiler.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

namespace torchcts {

struct Compiler {
  // The program, after any launcher such as ccache.
  std::vector<std::string> command;
  // The first line of its --version.
  std::string version;
};

// CXX if it is set; else the first of c++, g++ and clang++ that is new enough. The error names
// what was found, and the remedy.
absl::StatusOr<Compiler> FindCompiler();

}  // namespace torchcts
