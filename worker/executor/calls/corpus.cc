#include "worker/executor/calls/corpus.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <nlohmann/json.hpp>

#include "worker/executor/base/text.h"
#include "worker/executor/calls/decode.h"

namespace torchcts {
namespace {

struct Header {
  char magic[8];
  uint64_t version;
  uint64_t index_start;
  uint64_t index_length;
  uint64_t checksum;
  char unused[24];
};

bool IsWhole(std::string_view file) {
  if (file.size() < sizeof(Header)) return false;
  const auto* header = reinterpret_cast<const Header*>(file.data());
  const auto* words = reinterpret_cast<const uint64_t*>(header + 1);
  uint64_t checksum = 0;
  for (uint64_t i = 0; i < (file.size() - sizeof(Header)) / sizeof(uint64_t); ++i) {
    checksum += words[i] * (2 * i + 1);
  }
  return std::string_view(header->magic, sizeof header->magic) == "TCTSCALL" &&
         header->version == 1 && header->checksum == checksum &&
         header->index_start < file.size() &&
         header->index_length <= file.size() - header->index_start;
}

}  // namespace

Corpus::Corpus(const std::filesystem::path& path, Dtype dtype) : dtype_(dtype) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) {
    throw std::runtime_error(Cat("cannot read ", path.string(), ": ", std::strerror(errno),
                                 "; `torchcts sync-opinfo` records it"));
  }
  const auto size = static_cast<size_t>(lseek(descriptor, 0, SEEK_END));
  void* bytes = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  close(descriptor);
  if (bytes != MAP_FAILED) {
    mapping_ = std::shared_ptr<void>(bytes, [size](void* start) { munmap(start, size); });
    file_ = {static_cast<const char*>(bytes), size};
  }
  if (!IsWhole(file_)) throw std::runtime_error(Cat(path.string(), " is cut off or damaged"));

  const auto* header = reinterpret_cast<const Header*>(file_.data());
  const Json index = Json::parse(file_.substr(header->index_start, header->index_length));
  digest_ = index.at("digest");
  for (const Json& group : index.at("groups")) {
    const auto [start, length] = group.at("calls").get<std::pair<size_t, size_t>>();
    groups_.push_back({group.at("kind"), group.at("name"), group.at("op"),
                       group.value("source", ""), group.at("supported"),
                       group.value("differentiable", false), group.value("unrecordable", 0),
                       group.value("beneath", std::vector<std::string>()),
                       file_.substr(start, length)});
  }
}

const Group* Corpus::Find(std::string_view kind, std::string_view name) const {
  for (const Group& group : groups_) {
    if (group.name == name && group.kind == kind) return &group;
  }
  return nullptr;
}

std::vector<Sample> Corpus::Samples(const Group& group) const {
  std::vector<Sample> samples;
  for (const Json& json : Json::parse(group.calls_json)) {
    std::optional<Call> call = DecodeCall(json, dtype_, file_);
    if (call && !call->op->rules.Has(Rule::kCpuOnly)) {
      samples.push_back({json.at("name"), std::move(*call)});
    }
  }
  return samples;
}

}  // namespace torchcts
