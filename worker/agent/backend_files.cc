#include "worker/agent/backend_files.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <sys/stat.h>

#include <algorithm>

#include "proto/shared/digest.h"

namespace torchcts {
namespace {

namespace fs = std::filesystem;

// The package, as host.py would find it, and the kernels of the backends that come with PyTorch.
constexpr char kPrintPlaces[] = R"(import importlib.util, os, pathlib, sys
sys.path.insert(0, os.getcwd())
def places(name):
    spec = name and importlib.util.find_spec(name)
    return spec and list(spec.submodule_search_locations or [spec.origin]) or []
found = places(sys.argv[1].partition(".")[0])
for torch in places("torch"):
    for kind in ("cuda", "hip", "xpu"):
        found += sorted(pathlib.Path(torch).glob(f"lib/libtorch_{kind}*.so"))
print(*found, sep="\n"))";

bool IsCode(const fs::path& file) {
  return file.extension() == ".py" || file.extension() == ".so" ||
         file.filename().native().find(".so.") != std::string::npos;
}

}  // namespace

std::string BackendFiles::Digest() {
  std::vector<fs::path> files;
  if (!stamp_.empty() && Stamp(files) == stamp_) return digest_;
  Locate();
  stamp_ = Stamp(files);
  Hasher hasher;
  for (const fs::path& file : files) hasher.Add(Sha256OfFile(file).value_or(""));
  digest_ = files.empty() ? "" : hasher.Finish().substr(0, 16);
  return digest_;
}

void BackendFiles::Locate() {
  roots_.clear();
  if (!backend_.library.empty()) roots_.emplace_back(backend_.library);
  if (backend_.import.empty() && backend_.device == "cpu") return;
  // If this fails, so will the import, which says why.
  const absl::StatusOr<Captured> found =
      RunAndCapture({.command = {Interpreter(backend_), "-c", kPrintPlaces, backend_.import}},
                    {.limit = absl::Minutes(1)});
  if (!found.ok()) return;
  for (std::string_view line : absl::StrSplit(found->out, '\n', absl::SkipEmpty())) {
    roots_.emplace_back(line);
  }
}

std::string BackendFiles::Stamp(std::vector<fs::path>& files) const {
  files.clear();
  for (const fs::path& root : roots_) {
    const auto first = std::ssize(files);
    std::error_code error;
    if (fs::is_regular_file(root, error)) files.push_back(root);
    for (fs::recursive_directory_iterator entry(root, error), end; !error && entry != end;
         entry.increment(error)) {
      if (IsCode(entry->path())) files.push_back(entry->path());
    }
    std::sort(files.begin() + first, files.end());
  }
  std::string stamp;
  for (const fs::path& file : files) {
    struct stat facts = {};
    stat(file.c_str(), &facts);
    absl::StrAppend(&stamp, file.native(), " ", facts.st_ino, " ", facts.st_size, " ",
                    facts.st_ctim.tv_sec, ".", facts.st_ctim.tv_nsec, "\n");
  }
  return stamp;
}

}  // namespace torchcts
