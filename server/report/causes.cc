#include "server/report/causes.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>

#include <algorithm>

#include "proto/shared/text.h"

namespace torchcts {
namespace {

using Bucket = CauseBook::Bucket;

// So many operators that need one layout are taken to share the code that reads it.
constexpr size_t kOperatorsOfSharedCode = 5;
constexpr size_t kNamedOperators = 3;
constexpr size_t kTitleBytes = 300;

const std::map<std::string_view, std::string_view> kSharedNeeds = {
    {"offset", "when a tensor has a storage offset"},
    {"strided", "when a tensor is not contiguous"},
    {"expanded", "when a tensor is expanded"},
    {"lazy_bit", "when a tensor is a conj or neg view"}};

const std::map<std::string_view, std::string_view> kVerbs = {
    {"wrong_value", "gives wrong values"},
    {"wrong_shape", "gives a wrong shape"},
    {"wrong_dtype", "gives a wrong dtype"},
    {"wrong_device", "leaves its result on a wrong device"},
    {"wrong_strides", "gives wrong strides"},
    {"wrong_aliasing", "shares storage wrongly"},
    {"wrong_layout", "gives a wrong layout"},
    {"wrong_behaviour", "misbehaves"},
    {"wrong_distribution", "draws wrong numbers"},
    {"stray_write", "writes outside its output"},
    {"input_changed", "changes an input"},
    {"missing_error", "accepts what CPU refuses"},
    {"fallback", "falls back to the CPU"},
    {"not_implemented", "is not implemented"},
    {"raised", "raises"},
    {"transfer", "fails"},
    {"crash", "crashes"},
    {"hang", "hangs"},
    {"worker_lost", "takes its worker down"},
    {"harness", "could not be tested"}};

const std::string& SymptomOf(const v1::Failure& failure) {
  const std::string& beneath = failure.diagnosis().symptom();
  return beneath.empty() ? failure.symptom() : beneath;
}

std::string OverloadOf(const CaseRecord& record) {
  for (const std::string* name :
       {&record.failure->diagnosis().overload(), &record.failure->overload(), &record.op}) {
    if (!name->empty()) return *name;
  }
  return record.id;
}

// One kernel mostly serves all the forms of an operator: "add" for aten::add_.Tensor.
std::string OperatorOf(const CaseRecord& record) {
  if (SymptomOf(*record.failure) == "transfer") return "allocating, copying or viewing a tensor";
  const std::string overload = OverloadOf(record);
  std::string_view name = overload;
  if (!absl::ConsumePrefix(&name, "aten::")) return overload;
  name = name.substr(0, name.find('.'));
  if (!name.ends_with("__")) absl::ConsumeSuffix(&name, "_");
  return std::string(name);
}

// The lower, the better an example it is.
auto Merit(const CaseRecord& record) {
  const v1::Diagnosis& diagnosis = record.failure->diagnosis();
  // A script that makes an earlier call holds all that it needs, whatever else the process had run.
  const bool stands_alone = std::ranges::count(diagnosis.needs(), std::string_view("earlier_call"),
                                               &v1::Diagnosis::Need::kind) > 0;
  return std::tuple(diagnosis.script().empty(), !diagnosis.complete(), !stands_alone,
                    diagnosis.needs_size(), record.dtype != "float32", diagnosis.script().size(),
                    std::string_view(record.id));
}

void Absorb(Cause& into, const Cause& other, bool with_example) {
  if (into.cases.empty() || (with_example && Merit(other.example) < Merit(into.example))) {
    into.example = other.example;
  }
  into.kind = other.kind;
  into.cases.insert(into.cases.end(), other.cases.begin(), other.cases.end());
  into.overloads.insert(other.overloads.begin(), other.overloads.end());
  into.dtypes.insert(other.dtypes.begin(), other.dtypes.end());
}

struct Group {
  std::set<std::string> operators;
  // The need that its cases share. Empty: none.
  std::string need;
  Cause cause;
};

// What a call needs is often more than its bug does: a layout needs some size to show at all. So
// the commonest need takes all that have it, then the next one; and the cases with no telling need
// go with the largest group, unless they are many, which means that the bug has no condition.
std::vector<Group> Split(const std::string& op, std::vector<const Bucket*> left) {
  std::vector<const Bucket*> plain, unknown;
  size_t plain_cases = 0;
  size_t known_cases = 0;
  std::erase_if(left, [&](const Bucket* bucket) {
    if (bucket->complete) known_cases += bucket->cause.cases.size();
    if (bucket->complete && bucket->needs.empty()) plain_cases += bucket->cause.cases.size();
    if (bucket->needs.empty()) (bucket->complete ? plain : unknown).push_back(bucket);
    return bucket->needs.empty();
  });
  const bool unconditional = left.empty() || (plain_cases > 0 && 3 * plain_cases >= known_cases);
  std::vector<Group> groups;
  if (unconditional) {
    groups.push_back({{op}});
    for (const Bucket* bucket : plain) Absorb(groups[0].cause, bucket->cause, true);
    unknown.insert(unknown.end(), left.begin(), left.end());
    left.clear();
  } else {
    unknown.insert(unknown.end(), plain.begin(), plain.end());
  }
  while (!left.empty()) {
    std::map<std::string, size_t> counts;
    for (const Bucket* bucket : left) {
      for (const std::string& need : bucket->needs) counts[need] += bucket->cause.cases.size();
    }
    const auto commonest =
        std::ranges::max_element(counts, {}, [](const auto& count) { return count.second; });
    Group& group = groups.emplace_back(Group{{op}, commonest->first});
    std::erase_if(left, [&](const Bucket* bucket) {
      if (bucket->needs.contains(group.need)) Absorb(group.cause, bucket->cause, true);
      return bucket->needs.contains(group.need);
    });
  }
  for (const Bucket* bucket : unknown) Absorb(groups[0].cause, bucket->cause, known_cases == 0);
  return groups;
}

void MergeSharedCode(std::vector<Group>& groups) {
  for (const auto& shared : kSharedNeeds) {
    for (const Cause::Kind kind : {Cause::kWrong, Cause::kCrash, Cause::kRaised}) {
      const auto fits = [&](const Group& group) {
        return group.need == shared.first && group.cause.kind == kind;
      };
      if (std::cmp_less(std::ranges::count_if(groups, fits), kOperatorsOfSharedCode)) continue;
      Group merged = {.need = std::string(shared.first)};
      for (const Group& group : groups) {
        if (!fits(group)) continue;
        merged.operators.insert(group.operators.begin(), group.operators.end());
        Absorb(merged.cause, group.cause, true);
      }
      std::erase_if(groups, fits);
      groups.push_back(std::move(merged));
    }
  }
}

std::string TitleOf(const Group& group) {
  const v1::Failure& failure = *group.cause.example.failure;
  const auto verb = kVerbs.find(SymptomOf(failure));
  std::string what(verb != kVerbs.end() ? verb->second : "fails");
  if (group.cause.kind == Cause::kUnsupported && SymptomOf(failure) != "fallback")
    what = "is not implemented";
  if (group.operators.size() > 1) {
    const auto end = std::next(group.operators.begin(), kNamedOperators);
    return absl::StrCat("each of ", group.operators.size(), " operators (",
                        absl::StrJoin(group.operators.begin(), end, ", "), ", ...) ", what,
                        ", only ", kSharedNeeds.at(group.need));
  }
  std::vector<std::string_view> needs;
  for (const v1::Diagnosis::Need& need : failure.diagnosis().needs()) {
    if (!group.need.empty()) needs.push_back(need.text());
  }
  const std::set<std::string>& dtypes = group.cause.dtypes;
  return absl::StrCat(*group.operators.begin(), " ", what,
                      dtypes.empty() || dtypes.size() > 2
                          ? ""
                          : absl::StrCat(" in ", absl::StrJoin(dtypes, " and ")),
                      needs.empty() ? "" : ", only ", absl::StrJoin(needs, " and "));
}

}  // namespace

Cause::Kind KindOf(const v1::Failure& failure) {
  const std::string& symptom = SymptomOf(failure);
  if (symptom == "crash" || symptom == "hang" || symptom == "worker_lost" || failure.has_death())
    return Cause::kCrash;
  if (symptom == "not_implemented" || symptom == "fallback") return Cause::kUnsupported;
  // TorchCTS's records have only a type.
  const bool raised = symptom.empty()
                          ? failure.error_type() != "AssertionError"
                          : symptom == "raised" || symptom == "transfer" || symptom == "harness";
  if (!raised) return Cause::kWrong;
  const auto says = [&](std::string_view words) {
    return absl::StrContainsIgnoreCase(failure.message(), words);
  };
  const bool refused = failure.error_type() == "NotImplementedError" || says("not support") ||
                       says("unsupported") || says("only support") || says("not implemented");
  return refused && symptom != "transfer" ? Cause::kUnsupported : Cause::kRaised;
}

void CauseBook::Add(const CaseRecord& record) {
  const v1::Diagnosis& diagnosis = record.failure->diagnosis();
  const Cause::Kind kind = KindOf(*record.failure);
  std::set<std::string> needs;
  for (const v1::Diagnosis::Need& need : diagnosis.needs()) needs.insert(need.kind());
  if (SymptomOf(*record.failure) == "transfer") needs.clear();
  Bucket& bucket = buckets_[{OperatorOf(record), kind}][{diagnosis.complete(), needs}];
  bucket.needs = needs;
  bucket.complete = diagnosis.complete();
  Cause& cause = bucket.cause;
  cause.kind = kind;
  if (cause.cases.empty() || Merit(record) < Merit(cause.example)) cause.example = record;
  cause.cases.push_back(record.id);
  cause.overloads.insert(OverloadOf(record));
  if (!record.dtype.empty()) cause.dtypes.insert(record.dtype);
}

std::vector<Cause> CauseBook::Rank() const {
  std::vector<Group> groups;
  for (const auto& [key, by_needs] : buckets_) {
    std::vector<const Bucket*> buckets;
    for (const auto& entry : by_needs) buckets.push_back(&entry.second);
    std::ranges::move(Split(key.first, std::move(buckets)), std::back_inserter(groups));
  }
  MergeSharedCode(groups);
  std::vector<Cause> causes;
  causes.reserve(groups.size());
  for (Group& group : groups) {
    std::string title = TextHead(TitleOf(group), kTitleBytes);
    std::ranges::replace(title, '\n', ' ');
    group.cause.title = TerminalSafe(title);
    std::ranges::sort(group.cause.cases);
    causes.push_back(std::move(group.cause));
  }
  std::ranges::stable_sort(causes, std::greater(), [](const Cause& c) { return c.cases.size(); });
  return causes;
}

}  // namespace torchcts
