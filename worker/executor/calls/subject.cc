#include "worker/executor/calls/subject.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "worker/executor/base/text.h"
#include "worker/executor/calls/decode.h"
#include "worker/executor/calls/twins.h"

namespace torchcts {
namespace {

// A twin draws on further relatives until it has this many calls.
constexpr size_t kEnoughCalls = 16;

std::string ShortName(const Operator& op) { return op.name.substr(kNamespace.size()); }

std::string FormOf(const Operator& op, const Group* recorded) {
  if (op.foreach) return "foreach";
  if (op.has_out) return "out";
  if (op.in_place) return "inplace";
  if (op.base != op.family) return "copy";
  return recorded != nullptr && recorded->source == "alias" ? "alias" : "functional";
}

bool IsForDtype(const Json& entry, Dtype dtype) {
  return !entry.contains("dtypes") || HasDtype(entry["dtypes"].get<std::string>(), dtype);
}

// Those of one family, if it is given.
std::vector<Sample> AuthoredSamples(const Json& calls, Dtype dtype, std::string_view family = {}) {
  std::vector<Sample> samples;
  for (size_t i = 0; i < calls.size(); ++i) {
    const Operator* op = FindOperator(calls[i].at("op"));
    if (op == nullptr || !IsForDtype(calls[i], dtype) ||
        (!family.empty() && op->family != family)) {
      continue;
    }
    if (std::optional<Call> call = DecodeCall(calls[i], dtype)) {
      samples.push_back({Cat('s', i), std::move(*call)});
    }
  }
  return samples;
}

// How many of `twin`'s parameters `source` has in the same form. The best sources go first.
int Likeness(const Operator& source, const Operator& twin) {
  return static_cast<int>(std::ranges::count_if(twin.params, [&](const Param& param) {
    const int place = source.Find(param.name);
    return place >= 0 && source.params[place].kind == param.kind;
  }));
}

void AddTwins(const std::vector<Sample>& sources, const Operator& op, Subject& subject) {
  for (const Sample& source : sources) {
    if (std::optional<Call> twin = MakeTwin(source.call, op)) {
      subject.samples.push_back({Cat('s', subject.samples.size()), std::move(*twin)});
    }
  }
}

void AddFamilyNames(const Operator& member, std::set<std::string>& names) {
  for (const Operator* op : Family(member.family)) {
    if (!op->rules.Has(Rule::kCpuOnly)) names.insert(SubjectName(op->name));
  }
}

}  // namespace

bool IsBulky(const Call& call) {
  return std::ranges::any_of(
      call.operands, [](const Operand& operand) { return operand.values.numel() > 1 << 16; });
}

std::set<std::string> AuthoredOverloads() {
  std::set<std::string> names;
  const auto add = [&](const Json& calls, bool with_twins) {
    for (const Json& entry : calls) {
      // One dtype shows which twins a call carries over to.
      const auto dtype = std::ranges::find_if(TestedDtypes().rbegin(), TestedDtypes().rend(),
                                              [&](Dtype each) { return IsForDtype(entry, each); });
      for (const Sample& sample : AuthoredSamples(Json::array({entry}), *dtype)) {
        names.insert(sample.call.op->name);
        if (!with_twins) continue;
        for (const Operator* twin : Family(sample.call.op->family)) {
          if (!names.contains(twin->name) && MakeTwin(sample.call, *twin)) names.insert(twin->name);
        }
      }
    }
  };
  add(Table("overloads"), true);
  add(Table("random"), true);
  for (const Json& calls : Table("primitives")) add(calls, false);
  return names;
}

std::filesystem::path Library::CorpusPath(Dtype dtype) const {
  return corpus_dir_ / Cat(DtypeName(dtype), ".calls");
}

const Corpus& Library::CorpusOf(Dtype dtype) {
  if (corpus_ == nullptr || corpus_dtype_ != dtype) {
    corpus_.reset();
    corpus_ = std::make_unique<Corpus>(CorpusPath(dtype), dtype);
    corpus_dtype_ = dtype;
  }
  return *corpus_;
}

std::vector<std::string> Library::Names(Subject::Kind kind, Dtype dtype) {
  std::set<std::string> names;
  if (kind == Subject::kPrimitive) {
    for (const auto& entry : Table("primitives").items()) names.insert(entry.key());
  } else if (kind == Subject::kRandom) {
    for (const Sample& sample : AuthoredSamples(Table("random"), dtype)) {
      AddFamilyNames(*sample.call.op, names);
    }
  } else if (kind == Subject::kOverload) {
    for (const Group& group : CorpusOf(dtype).groups()) {
      const Operator* op = group.kind == "overload" ? FindOperator(group.op) : nullptr;
      if (op != nullptr) AddFamilyNames(*op, names);
    }
    for (const Sample& sample : AuthoredSamples(Table("overloads"), dtype)) {
      AddFamilyNames(*sample.call.op, names);
    }
  } else {
    for (const Group& group : CorpusOf(dtype).groups()) {
      if (group.kind == (kind == Subject::kOpInfo ? "opinfo" : "errors")) names.insert(group.name);
    }
  }
  return {names.begin(), names.end()};
}

std::optional<Subject> Library::Load(Subject::Kind kind, const std::string& name, Dtype dtype) {
  Subject subject{kind, dtype, name, name};
  if (kind == Subject::kOpInfo || kind == Subject::kErrorInputs) {
    return LoadRecorded(std::move(subject));
  }
  if (kind == Subject::kPrimitive) {
    subject.samples = AuthoredSamples(Table("primitives").value(name, Json::array()), dtype);
  } else if (const Operator* op = FindOperator(OverloadOfSubject(name))) {
    subject.op = op->name;
    if (kind == Subject::kOverload) {
      LoadOverload(*op, subject);
    } else {
      AddTwins(AuthoredSamples(Table("random"), dtype, op->family), *op, subject);
    }
  }
  if (subject.samples.empty()) return std::nullopt;
  for (size_t i = 0; i < subject.samples.size(); ++i) subject.variable.push_back(i);
  return subject;
}

std::optional<Subject> Library::LoadRecorded(Subject subject) {
  const Corpus& corpus = CorpusOf(subject.dtype);
  subject.group = corpus.Find(subject.kind == Subject::kOpInfo ? "opinfo" : "errors", subject.name);
  if (subject.group == nullptr) return std::nullopt;
  subject.op = subject.group->op;
  subject.has_recorded_calls = true;
  subject.samples = corpus.Samples(*subject.group);
  for (size_t i = 0; i < subject.samples.size(); ++i) {
    const Sample& sample = subject.samples[i];
    if (IsBulky(sample.call)) continue;
    if (sample.name.find('.') != std::string::npos) {
      const Group* owner = corpus.Find("overload", ShortName(*sample.call.op));
      if (owner == nullptr || owner->source == "opinfo") continue;
    }
    subject.variable.push_back(i);
  }
  return subject;
}

void Library::LoadOverload(const Operator& op, Subject& subject) {
  const Corpus& corpus = CorpusOf(subject.dtype);
  const Group* own = corpus.Find("overload", ShortName(op));
  subject.form = FormOf(op, own);
  std::vector<Sample> authored = AuthoredSamples(Table("overloads"), subject.dtype, op.family);
  // An OpInfo's own overload has its cases, but for the calls that were written for it.
  const bool has_opinfo = own != nullptr && own->source == "opinfo";
  std::erase_if(authored,
                [&](const Sample& sample) { return has_opinfo && sample.call.op != &op; });
  AddTwins(authored, op, subject);
  const size_t from_tables = subject.samples.size();
  if (has_opinfo) return;

  std::vector<const Operator*> sources = Family(op.family);
  std::ranges::stable_sort(sources, std::greater(), [&](const Operator* source) {
    return std::pair(source == &op, Likeness(*source, op));
  });
  for (const Operator* source : sources) {
    const Group* group = corpus.Find("overload", ShortName(*source));
    if (group != nullptr && subject.samples.size() < kEnoughCalls) {
      AddTwins(corpus.Samples(*group), op, subject);
    }
  }
  subject.has_recorded_calls = subject.samples.size() > from_tables;
}

}  // namespace torchcts
