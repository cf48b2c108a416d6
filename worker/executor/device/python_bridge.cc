#include "worker/executor/device/python_bridge.h"

#include <dlfcn.h>

namespace torchcts {
namespace {

// Looked up at run time, so that one library serves both hosts and any Python version.
template <class Function>
Function* Symbol(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

}  // namespace

bool HasPython() {
  auto* initialized = Symbol<int()>("Py_IsInitialized");
  return initialized != nullptr && initialized() != 0;
}

bool RunInPython(const std::string& statements) {
  if (!HasPython()) return false;
  const int lock = Symbol<int()>("PyGILState_Ensure")();
  const std::string program = "import torch\n" + statements;
  const int status = Symbol<int(const char*)>("PyRun_SimpleString")(program.c_str());
  Symbol<void(int)>("PyGILState_Release")(lock);
  return status == 0;
}

}  // namespace torchcts
