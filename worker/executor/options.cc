#include "worker/executor/options.h"

#include <ATen/Context.h>
#include <dlfcn.h>
#include <torch/csrc/api/include/torch/version.h>

#include <map>

#include "worker/executor/base/rng.h"
#include "worker/executor/base/tables.h"
#include "worker/executor/base/text.h"
#include "worker/executor/recording/names.h"
#include "worker/executor/shapes/corpus.h"

namespace torchcts {
namespace {

namespace fs = std::filesystem;

template <class Function>
fs::path LibraryOf(Function* function) {
  Dl_info info;
  dladdr(reinterpret_cast<void*>(function), &info);
  return fs::canonical(info.dli_fname);
}

// Changes when the file is built again.
uint64_t Stamp(const fs::path& file, const std::string& digest) {
  if (!digest.empty()) return Hash(digest);
  return Mix(fs::file_size(file)) + fs::last_write_time(file).time_since_epoch().count();
}

std::string Hex(uint64_t digest) {
  char text[17];
  std::snprintf(text, sizeof text, "%012llx", static_cast<unsigned long long>(Mix(digest) >> 16));
  return text;
}

fs::path CacheDir() {
  const auto variable = [](const char* name) {
    return fs::path(std::getenv(name) ? std::getenv(name) : "");
  };
  if (const fs::path named = variable("TORCHCTS_CACHE_DIR"); !named.empty())
    return fs::absolute(named);
  const fs::path base = variable("XDG_CACHE_HOME");
  return (base.empty() ? variable("HOME") / ".cache" : base) / "torchcts";
}

}  // namespace

const char kUsage[] = R"(usage: torchcts-executor [OPTIONS] CASE[#TRIAL]...
Runs cases in this process, and prints a JSON line for each. Exits 1 if one fails.
  --device NAME           the device under test (cpu)
  --backend-library FILE  a backend to load first
  --cases-from FILE       more cases, one a line
  --stop-at-failure       stop after the first case that fails
  --list DTYPE            print that dtype's cases instead
  --overloads             print the dispatcher's overloads instead
  --corpus DIR            the recorded samples (the cache that `torchcts sync-opinfo` fills)
  --share-dir DIR         the folder that holds contracts/
  --serve                 take requests from a worker
)";

Options ParseOptions(int argc, char** argv) {
  const std::map<std::string, bool Options::*> switches = {
      {"--help", &Options::help},
      {"-h", &Options::help},
      {"--overloads", &Options::overloads},
      {"--serve", &Options::serve},
      {"--stop-at-failure", &Options::stop_at_failure}};
  const std::map<std::string, std::string Options::*> values = {
      {"--device", &Options::device},
      {"--backend-library", &Options::backend_library},
      {"--share-dir", &Options::share_dir},
      {"--corpus", &Options::corpus},
      {"--list", &Options::list},
      {"--cases-from", &Options::cases_from},
      {"--torch-build", &Options::torch_build},
      {"--own-build", &Options::own_build},
      {"--backend-import", &Options::backend_import},
      {"--pytorch-version", &Options::pytorch_version},
      {"--python-version", &Options::python_version},
      {"--hardware-name", &Options::hardware_name},
      {"--device-memory-gb", &Options::device_memory_gb}};
  Options options{.pytorch_version = TORCH_VERSION};
  for (int i = 1; i < argc; ++i) {
    const std::string word = argv[i];
    if (switches.contains(word)) {
      options.*switches.at(word) = true;
    } else if (values.contains(word) && i + 1 < argc) {
      options.*values.at(word) = argv[++i];
    } else if (word.starts_with('-')) {
      throw std::runtime_error(
          Cat(word, values.contains(word) ? " needs a value" : " is no option", "; see --help"));
    } else {
      options.cases.push_back(word);
    }
  }
  const std::string& version = options.pytorch_version;
  if (options.own_build.empty() &&
      version.substr(0, version.find_first_not_of("0123456789.")) != TORCH_VERSION &&
      !version.starts_with(TORCH_VERSION ".")) {
    throw std::runtime_error(Cat("the interpreter has PyTorch ", version,
                                 ", and the executor was built for " TORCH_VERSION
                                 "; build it again"));
  }
  SetShareDir(options.share_dir.empty()
                  ? LibraryOf(&ParseOptions).parent_path().parent_path() / "share" / "torchcts"
                  : fs::path(options.share_dir));
  if (options.corpus.empty()) {
    const uint64_t digest = Stamp(LibraryOf(&at::globalContext), options.torch_build) +
                            DigestOfFiles(ShareDir() / "worker", ".py");
    options.corpus = CacheDir() / "corpus" / Cat(TORCH_VERSION, '-', Hex(digest));
  }
  return options;
}

std::string ExecutorBuild(const Options& options) {
  return Hex(Stamp(LibraryOf(&ParseOptions), options.own_build) +
             Mix(Stamp(LibraryOf(&at::globalContext), options.torch_build)) +
             DigestOfFiles(ShareDir() / "contracts", ".jsonc") +
             DigestOfFiles(ShareDir() / kScriptsFolder, ".jsonc") +
             DigestOfFiles(ShareDir() / shapes::kFolder, ".jsonc") +
             DigestOfFiles(ShareDir() / recording::kFolder, recording::kExtension));
}

}  // namespace torchcts
