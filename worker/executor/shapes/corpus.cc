#include "worker/executor/shapes/corpus.h"

#include <cmath>
#include <fstream>
#include <functional>
#include <map>

namespace torchcts::shapes {
namespace {

namespace fs = std::filesystem;

constexpr int kDeepestNesting = 16;
constexpr int kHighestLevel = 8;
// Any other key of a row is part of its shape.
constexpr const char* kRowKeys[] = {"runner", "tier", "role", "dtypes", "layout", "name", "intent"};

Json ReadJson(const fs::path& path) {
  std::ifstream file(path);
  if (!file) Refuse("it cannot be read; install torchcts again");
  const auto shallow = [](int depth, Json::parse_event_t, const Json&) {
    if (depth > kDeepestNesting) Refuse("values are nested more than ", kDeepestNesting, " deep");
    return true;
  };
  return Json::parse(Text(file.rdbuf()), shallow, true, /*ignore_comments=*/true);
}

template <class Named>
const Named& Find(std::string_view kind, const std::string& name, const std::vector<Named>& all) {
  Words names;
  names.reserve(all.size());
  for (const Named& each : all) names.push_back(each.name);
  RequireAmong(kind, name, names);
  return *std::ranges::find(all, name, &Named::name);
}

const std::string& NameAt(const Json& object) {
  const std::string& name = TextAt(object, "name");
  if (name.empty() ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string::npos)
    Refuse("the name \"", name, "\" must be made of a to z, digits and _");
  return name;
}

Level LevelAt(const Json& object) {
  const int number = CountAt(object, "level");
  if (number < 1 || number > kHighestLevel) Refuse("a level is from 1 to 8, and not ", number);
  return {number, TextAt(object, "level_reason")};
}

Budget BudgetAt(const Json& object) {
  return {CountAt(object, "default_target"), CountAt(object, "heavy_target"),
          CountAt(object, "default_max"), CountAt(object, "total_max")};
}

Index ParseIndex(const Json& json) {
  Index index;
  for (const Json& family : ListAt(json, "families")) {
    RequireAmong("suite", TextAt(family, "suite"), kSuites);
    index.families.push_back(
        {NameAt(family), TextAt(family, "suite"), LevelAt(family), BudgetAt(family)});
  }
  for (const Json& tier : ListAt(json, "tiers")) {
    index.tiers.push_back({NameAt(tier), LevelAt(tier), CountAt(tier, "max_tensor_mb"),
                           WordsOf(TextAt(tier, "categories"))});
  }
  for (const Json& cost : ListAt(json, "cost_classes"))
    index.cost_classes.push_back({NameAt(cost), CountAt(cost, "max_kb")});
  for (const Json& dtype : ListAt(json, "dtypes"))
    index.dtypes[NameAt(dtype)] = {TextAt(dtype, "group"), CountAt(dtype, "bytes")};
  index.roles = ListAt(json, "roles").get<Words>();
  const Json& budget = Member(json, "budget");
  index.budget = BudgetAt(budget);
  index.baseline = CountAt(budget, "baseline");
  index.default_percent = CountAt(budget, "default_percent");
  index.total_percent = CountAt(budget, "total_percent");
  return index;
}

// [NAME, a value for each column, INTENT], and perhaps an object of further keys.
Json WithCells(Json entry, const Words& columns, const Json& cells) {
  const size_t count = columns.size() + 2;
  const bool more = cells.is_array() && cells.size() == count + 1 && cells.back().is_object();
  if (!cells.is_array() || (cells.size() != count && !more))
    Refuse("a row is a list of a name, ", Json(columns), ", an intent, and perhaps an object");
  entry["name"] = cells[0];
  for (size_t i = 0; i < columns.size(); ++i) entry[columns[i]] = cells[i + 1];
  entry["intent"] = cells[count - 1];
  if (more) entry.update(cells.back());
  return entry;
}

class Reader {
 public:
  Corpus Read(const fs::path& folder) && {
    const fs::path index = folder / "corpus.jsonc";
    const fs::path runners = folder / "runners.jsonc";
    Attempt(index.string(), [&] { corpus_.index = ParseIndex(ReadJson(index)); });
    Attempt(runners.string(), [&] { runners_ = ReadJson(runners); });
    if (!corpus_.problems.empty()) return std::move(corpus_);
    for (const Family& family : corpus_.index.families) {
      const fs::path path = folder / (family.name + ".jsonc");
      Attempt(path.string(), [&] { ReadFamily(family, path); });
    }
    return std::move(corpus_);
  }

 private:
  void Attempt(const std::string& place, const std::function<void()>& action) {
    try {
      action();
    } catch (const std::exception& error) {
      corpus_.problems.push_back(Text(place, ": ", error.what()));
    }
  }

  void ReadFamily(const Family& family, const fs::path& path) {
    const Json file = ReadJson(path);
    const std::string& note = TextAt(file, "note");
    int number = 0;
    for (const Json& group : ListAt(file, "groups")) {
      const std::string place = Text(path.string(), ": group ", ++number);
      Attempt(place, [&] {
        const Words columns = WordsOf(TextAt(group, "columns"));
        Json shared = Member(file, "defaults");
        shared.update(group);
        shared.erase("columns");
        shared.erase("rows");
        for (const Json& cells : ListAt(group, "rows")) {
          const Json& name = cells.is_array() && !cells.empty() ? cells[0] : cells;
          Row row{.origin = Text(place, ", row ", name), .family = family.name, .note = note};
          Attempt(row.origin, [&] { AddRow(family, WithCells(shared, columns, cells), row); });
        }
      });
    }
  }

  void AddRow(const Family& family, const Json& entry, Row row) {
    const Index& index = corpus_.index;
    const Tier& tier = Find("tier", TextAt(entry, "tier"), index.tiers);
    RequireAmong("runner", TextAt(entry, "runner"), RunnersOf(family));
    RequireAmong("role", TextAt(entry, "role"), index.roles);
    row.id = Text(family.name, '_', TextAt(entry, "runner"), '_', NameAt(entry));
    row.runner = Text(family.name, '.', TextAt(entry, "runner"));
    row.suite = family.suite;
    row.level = tier.level.number > family.level.number ? tier.level : family.level;
    row.tier = tier.name;
    row.role = TextAt(entry, "role");
    row.intent = TextAt(entry, "intent");
    if (row.intent.empty()) Refuse("its intent is empty; name the branch that it aims at");
    if (entry.contains("layout")) row.layout = TextAt(entry, "layout");
    row.categories = {"path_shape", family.name + "_path_shape",
                      row.layout.empty() ? "algorithmic_shape" : "layout_path_shape"};
    row.categories.insert(row.categories.end(), tier.categories.begin(), tier.categories.end());
    row.shape = entry;
    for (const char* key : kRowKeys) row.shape.erase(key);
    row.calls = CallsOf(runners_, row.runner, row.shape, row.layout, index.dtypes);
    Weigh(tier, SetDtypes(TextAt(entry, "dtypes"), row), row);
    RefuseRepeats(row);
    corpus_.rows.push_back(std::move(row));
  }

  Words RunnersOf(const Family& family) const {
    const std::string prefix = family.name + ".";
    Words names;
    for (const auto& entry : runners_.items()) {
      if (entry.key().starts_with(prefix)) names.push_back(entry.key().substr(prefix.size()));
    }
    return names;
  }

  // Returns the bytes of the widest.
  int SetDtypes(const std::string& names, Row& row) const {
    Words known;
    for (const auto& entry : corpus_.index.dtypes) known.push_back(entry.first);
    int widest = 0;
    for (const std::string& name : WordsOf(names)) {
      RequireAmong("dtype", name, known);
      const DtypeFacts& dtype = corpus_.index.dtypes.at(name);
      if (!row.dtypes.empty() && dtype.group != row.dtype_group)
        Refuse(name, " is not ", row.dtype_group, "; give each group of dtypes its own row");
      row.dtypes.push_back(name);
      row.dtype_group = dtype.group;
      widest = std::max(widest, dtype.bytes);
    }
    if (row.dtypes.empty()) Refuse("\"dtypes\" names none");
    return widest;
  }

  void Weigh(const Tier& tier, int bytes, Row& row) const {
    for (const Call& call : row.calls) {
      const Memory memory = MemoryOf(call, bytes);
      row.memory = {std::max(row.memory.largest, memory.largest),
                    std::max(row.memory.tensors, memory.tensors),
                    std::max(row.memory.workspace, memory.workspace)};
    }
    if (Megabytes(row.memory.largest) > tier.max_tensor_mb) {
      Refuse("it has a tensor of ", Megabytes(row.memory.largest), " MB, and the ", tier.name,
             " tier allows ", tier.max_tensor_mb, "; shrink it, or raise its tier");
    }
    for (const CostClass& cost : corpus_.index.cost_classes) {
      row.cost_class = cost.name;
      if (row.memory.tensors + row.memory.workspace <= 1024.0 * cost.max_kb) return;
    }
    Refuse("it needs more memory than any cost class allows; shrink it");
  }

  // A row that says nothing new would only pad the count.
  void RefuseRepeats(const Row& row) {
    std::string calls = Text(row.runner, Json(row.dtypes));
    for (const Call& call : row.calls) calls.append(call.overload).append(call.args.dump());
    const std::pair<const char*, std::string> marks[] = {
        {"id", row.id}, {"calls", calls}, {"intent", row.runner + row.intent}};
    for (const auto& [what, mark] : marks) {
      const auto [known, fresh] = marks_.try_emplace(Text(what, ' ', mark), row.id);
      if (!fresh) Refuse("it repeats the ", what, " of ", known->second);
    }
  }

  Corpus corpus_;
  Json runners_;
  // To the id of the row that has it.
  std::map<std::string, std::string> marks_;
};

}  // namespace

Words Row::Labels() const {
  Words labels = {"family=" + family,
                  "runner=" + runner,
                  "resource_tier=" + tier,
                  "cost_class=" + cost_class,
                  "dtype_group=" + dtype_group,
                  "model_role=" + role,
                  "case=" + id};
  for (const std::string& category : categories) labels.push_back("category=" + category);
  return labels;
}

std::string Row::Name(const Call& call) const {
  return call.step.empty() ? id : id + "." + call.step;
}

bool Row::HasBackward(const Call& call) const {
  return call.backward && (dtype_group == "float" || dtype_group == "complex");
}

Corpus ReadCorpus(const fs::path& folder) { return Reader().Read(folder); }

int Megabytes(double bytes) { return static_cast<int>(std::min(std::ceil(bytes / 0x1p20), 1e9)); }

}  // namespace torchcts::shapes
