#pragma once

#include <string>

namespace torchcts {

bool HasPython();

// Runs statements in the Python host, with torch imported. False in the native host, or if they
// raise. For the few things that a backend may offer through its Python module alone.
bool RunInPython(const std::string& statements);

}  // namespace torchcts
