#include "worker/toolchain/executor_cache.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <sys/file.h>

#include <cstring>

#include "proto/shared/descriptor.h"
#include "proto/shared/digest.h"
#include "proto/shared/files.h"
#include "proto/shared/paths.h"
#include "proto/shared/random_id.h"
#include "proto/shared/status.h"

namespace torchcts {
namespace {

namespace fs = std::filesystem;

constexpr char kLibraryName[] = "libtorchcts_executor.so";
constexpr char kChecksumName[] = "sha256";
constexpr char kScratchPrefix[] = "build-";

absl::Status DiskProblem(int error) { return absl::ResourceExhaustedError(std::strerror(error)); }

bool IsWhole(const fs::path& library) {
  const absl::StatusOr<std::string> digest = Sha256OfFile(library);
  return digest.ok() && *digest == ReadFile(library.parent_path() / kChecksumName).value_or("");
}

absl::StatusOr<Descriptor> Lock(const fs::path& folder, const BuildListener& listener) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) return DiskProblem(error.value());
  Descriptor lock(open((folder / "lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!lock.is_open()) return DiskProblem(errno);
  for (bool told = false; flock(lock.get(), LOCK_EX | LOCK_NB) != 0; told = true) {
    if (errno != EWOULDBLOCK) return DiskProblem(errno);
    if (listener.cancelled && listener.cancelled()) return absl::CancelledError();
    if (!told && listener.on_progress) {
      listener.on_progress("waiting for another process to build the executor", 0, 0);
    }
    absl::SleepFor(absl::Milliseconds(100));
  }
  return lock;
}

absl::Status BuildInto(const fs::path& library, const TorchInstall& torch,
                       const BuildListener& listener) {
  const fs::path folder = library.parent_path();
  ASSIGN_OR_RETURN(const Descriptor lock, Lock(folder, listener));
  if (IsWhole(library)) return absl::OkStatus();

  const auto clear_scratch = [&] {
    std::error_code ignored;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
      if (entry.path().filename().native().starts_with(kScratchPrefix)) {
        fs::remove_all(entry.path(), ignored);
      }
    }
  };
  clear_scratch();
  const absl::Cleanup tidy = clear_scratch;
  // A new name, since the compiler of a build that was killed may still be writing.
  const fs::path scratch = folder / (kScratchPrefix + RandomId());
  std::error_code error;
  fs::create_directory(scratch, error);
  if (error) return DiskProblem(error.value());
  ASSIGN_OR_RETURN(const fs::path built, BuildExecutor(torch, scratch, listener));
  ASSIGN_OR_RETURN(const std::string digest, Sha256OfFile(built));
  fs::rename(built, library, error);
  if (error) return DiskProblem(error.value());
  return WriteFile(folder / kChecksumName, digest);
}

}  // namespace

absl::StatusOr<ExecutorLibrary> FindExecutor(const TorchInstall& torch) {
  std::error_code ignored;
  if (fs::equivalent(torch.library(), ShareDir() / "libtorch", ignored)) {
    return ExecutorLibrary{.path = BinDir().parent_path() / "lib" / kLibraryName, .ready = true};
  }
  ExecutorLibrary library;
  ASSIGN_OR_RETURN(const std::string libtorch, TorchDigest(torch));
  library.torch_build = Sha256(libtorch + SamplesDigest(torch));
  ASSIGN_OR_RETURN(const std::string source, ExecutorSourceDigest());
  library.own_build = Sha256(libtorch + source).substr(0, 16);
  library.path = CacheDir() / "executors" / library.own_build / kLibraryName;
  library.ready = IsWhole(library.path);
  return library;
}

absl::StatusOr<ExecutorLibrary> EnsureExecutor(const TorchInstall& torch,
                                               const BuildListener& listener) {
  ASSIGN_OR_RETURN(ExecutorLibrary library, FindExecutor(torch));
  const absl::Status built =
      library.ready ? absl::OkStatus() : BuildInto(library.path, torch, listener);
  library.ready = built.ok();
  if (built.ok()) return library;
  // What is wrong with the compiler or with PyTorch names its own remedy. The rest is the disk's.
  if (absl::IsCancelled(built) || absl::IsFailedPrecondition(built)) return built;
  return absl::FailedPreconditionError(absl::StrCat(
      "cannot build the executor in the cache ", CacheDir().string(), " (", built.message(),
      "). Make room there, or set TORCHCTS_CACHE_DIR to a folder that you can write"));
}

}  // namespace torchcts
