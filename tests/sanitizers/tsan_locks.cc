// Tells TSan of abseil's locks. conda-forge's abseil is not instrumented, so these definitions
// stand in front of its own, for us and for gRPC. It is linked only by the preset `thread`.
#include <absl/synchronization/mutex.h>
#include <absl/synchronization/notification.h>
#include <dlfcn.h>
#include <sanitizer/tsan_interface.h>

namespace {

// Abseil's own definition of the function that calls this.
[[gnu::noinline]] void* Original() {
  Dl_info caller;
  dladdr(__builtin_return_address(0), &caller);
  return dlsym(RTLD_NEXT, caller.dli_sname);
}

// Abseil's functions call each other, and only the outermost counts.
thread_local int depth = 0;

class Annotation {
 public:
  enum Step { kLock, kUnlock, kWait };

  Annotation(void* mutex, Step step, unsigned flags = 0)
      : mutex_(mutex), step_(step), flags_(flags) {
    if (depth++ > 0) return;
    if (step != kLock) __tsan_mutex_pre_unlock(mutex, flags);
    if (step == kWait) __tsan_mutex_post_unlock(mutex, flags);
    if (step != kUnlock) __tsan_mutex_pre_lock(mutex, flags);
  }
  ~Annotation() {
    if (--depth > 0) return;
    if (step_ == kUnlock) {
      __tsan_mutex_post_unlock(mutex_, flags_);
    } else {
      __tsan_mutex_post_lock(mutex_, flags_, 0);
    }
  }

  bool Tried(bool taken) {
    if (!taken) flags_ |= __tsan_mutex_try_lock_failed;
    return taken;
  }

 private:
  void* mutex_;
  Step step_;
  unsigned flags_;
};

template <class Result, class... Arguments>
Result Call(void* function, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
}

}  // namespace

void absl::Mutex::lock() {
  static void* const original = Original();
  const Annotation annotation(this, Annotation::kLock);
  Call<void>(original, this);
}

bool absl::Mutex::try_lock() {
  static void* const original = Original();
  return Annotation(this, Annotation::kLock, __tsan_mutex_try_lock)
      .Tried(Call<bool>(original, this));
}

void absl::Mutex::unlock() {
  static void* const original = Original();
  const Annotation annotation(this, Annotation::kUnlock);
  Call<void>(original, this);
}

void absl::Mutex::lock_shared() {
  static void* const original = Original();
  const Annotation annotation(this, Annotation::kLock, __tsan_mutex_read_lock);
  Call<void>(original, this);
}

void absl::Mutex::unlock_shared() {
  static void* const original = Original();
  const Annotation annotation(this, Annotation::kUnlock, __tsan_mutex_read_lock);
  Call<void>(original, this);
}

bool absl::Mutex::LockWhenCommon(const Condition& cond, synchronization_internal::KernelTimeout t,
                                 bool write) {
  static void* const original = Original();
  const Annotation annotation(this, Annotation::kLock, write ? 0 : __tsan_mutex_read_lock);
  return Call<bool>(original, this, &cond, t, write);
}

// We wait only under exclusive locks.
bool absl::Mutex::AwaitCommon(const Condition& cond, synchronization_internal::KernelTimeout t) {
  static void* const original = Original();
  const Annotation annotation(this, Annotation::kWait);
  return Call<bool>(original, this, &cond, t);
}

bool absl::CondVar::WaitCommon(Mutex* mutex, synchronization_internal::KernelTimeout t) {
  static void* const original = Original();
  const Annotation annotation(mutex, Annotation::kWait);
  return Call<bool>(original, this, mutex, t);
}

void absl::Notification::Notify() {
  const MutexLock lock(mutex_);
  notified_yet_.store(true, std::memory_order_release);
}

void absl::Notification::WaitForNotification() const {
  WaitForNotificationWithTimeout(InfiniteDuration());
}

bool absl::Notification::WaitForNotificationWithTimeout(Duration timeout) const {
  const MutexLock lock(mutex_);
  return mutex_.AwaitWithTimeout(Condition(this, &Notification::HasBeenNotified), timeout);
}
