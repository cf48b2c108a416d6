#include "worker/toolchain/backend_places.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <sys/stat.h>

#include <algorithm>

#include "proto/shared/process.h"

namespace torchcts {
namespace {

namespace fs = std::filesystem;

// It looks for the package as host.py would.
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

std::vector<fs::path> FindBackendPlaces(const std::string& python, const std::string& module) {
  const absl::StatusOr<Captured> found =
      RunAndCapture({.command = {python, "-c", kPrintPlaces, module}}, {.limit = absl::Minutes(1)});
  if (!found.ok()) return {};
  std::vector<fs::path> places;
  for (std::string_view line : absl::StrSplit(found->out, '\n', absl::SkipEmpty())) {
    places.emplace_back(line);
  }
  return places;
}

std::vector<fs::path> CodeFilesIn(std::span<const fs::path> places) {
  std::vector<fs::path> files;
  for (const fs::path& place : places) {
    const auto first = std::ssize(files);
    std::error_code error;
    if (fs::is_regular_file(place, error)) files.push_back(place);
    for (fs::recursive_directory_iterator entry(place, error), end; !error && entry != end;
         entry.increment(error)) {
      if (IsCode(entry->path())) files.push_back(entry->path());
    }
    std::sort(files.begin() + first, files.end());
  }
  return files;
}

std::string StampOf(std::span<const fs::path> files) {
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
