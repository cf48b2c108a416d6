#include "worker/executor/device/outcome.h"

#include "worker/executor/device/host_memory.h"

namespace torchcts {
namespace {

// As Python would name it.
std::string TypeOf(const c10::Error& error) {
  if (dynamic_cast<const c10::NotImplementedError*>(&error)) return "NotImplementedError";
  if (dynamic_cast<const c10::OutOfMemoryError*>(&error)) return "OutOfMemoryError";
  if (dynamic_cast<const c10::IndexError*>(&error)) return "IndexError";
  if (dynamic_cast<const c10::ValueError*>(&error)) return "ValueError";
  if (dynamic_cast<const c10::TypeError*>(&error)) return "TypeError";
  return "RuntimeError";
}

}  // namespace

Finding Raised(const std::string& type, const std::string& message) {
  // Kernels written in Python, and older dispatch macros, tell it in words alone.
  bool missing = type == "NotImplementedError";
  for (const char* words :
       {"NotImplementedError", "not implemented", "not currently implemented"}) {
    missing |= message.find(words) != std::string::npos;
  }
  return {missing ? "not_implemented" : "raised", message, type};
}

std::optional<Finding> Catch(const std::function<void()>& action, bool with_traceback) {
  try {
    action();
    return std::nullopt;
  } catch (const c10::Error& error) {
    Finding finding = Raised(TypeOf(error), error.what_without_backtrace());
    if (with_traceback) finding.traceback = error.what();
    return finding;
  } catch (const TooLarge& error) {
    return Finding{"too_large", error.what(), "MemoryError"};
  } catch (const std::bad_alloc&) {
    return Raised("OutOfMemoryError", "out of memory");
  } catch (const std::exception& error) {
    return Raised("RuntimeError", error.what());
  } catch (...) {
    return Raised("RuntimeError", "it threw something that is no std::exception");
  }
}

}  // namespace torchcts
