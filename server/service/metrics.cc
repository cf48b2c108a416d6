#include "server/service/metrics.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <prometheus/collectable.h>
#include <prometheus/exposer.h>
#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

namespace torchcts {
namespace {

using prometheus::MetricFamily;
using prometheus::MetricType;

MetricFamily Family(std::string_view name, const char* help) {
  return {absl::StrCat("torchcts_", name), help,
          name.ends_with("_total") ? MetricType::Counter : MetricType::Gauge};
}

prometheus::ClientMetric& AddValue(MetricFamily& family, double value) {
  prometheus::ClientMetric& metric = family.metric.emplace_back();
  metric.counter.value = metric.gauge.value = value;
  return metric;
}

MetricFamily Single(std::string_view name, const char* help, double value) {
  MetricFamily family = Family(name, help);
  AddValue(family, value);
  return family;
}

// Every value of the enum has its series from the start, so that a rate sees its first rise.
template <typename Enum>
MetricFamily ByLabel(std::string_view name, const char* help, const char* label,
                     std::map<Enum, int64_t> counts) {
  MetricFamily family = Family(name, help);
  const google::protobuf::EnumDescriptor& type = *google::protobuf::GetEnumDescriptor<Enum>();
  for (int i = 1; i < type.value_count(); ++i) {
    const std::string_view word = type.value(i)->name();
    AddValue(family, static_cast<double>(counts[static_cast<Enum>(type.value(i)->number())]))
        .label.push_back({label, absl::AsciiStrToLower(word.substr(word.find('_') + 1))});
  }
  return family;
}

class Collector final : public prometheus::Collectable {
 public:
  Collector(Coordinator& coordinator, Store& store) : coordinator_(coordinator), store_(store) {}

  std::vector<MetricFamily> Collect() const override {
    const Statistics now = coordinator_.GetStatistics();
    const auto real = [](int64_t count) { return static_cast<double>(count); };
    MetricFamily runs = ByLabel("runs", "Runs that have not ended.", "state", now.runs);
    runs.metric.pop_back();
    return {
        runs,
        ByLabel("workers", "Workers.", "state", now.workers),
        Single("watchers", "Streams on runs that have not ended.", real(now.watchers)),
        ByLabel("results_total", "Results accepted.", "status", now.results_total),
        ByLabel("runs_ended_total", "Runs that ended.", "outcome", now.ended_total),
        Single("workers_lost_total", "Workers that stopped answering.",
               real(now.lost_workers_total)),
        Single("commits_total", "Commits of events and leases.", real(now.commits_total)),
        Single("commit_seconds_total", "Their time.", absl::ToDoubleSeconds(now.commit_time_total)),
        Single("store_writable", "0 while commits fail.", coordinator_.IsWritable()),
        Single("store_bytes", "The store's size.", real(store_.SizeInBytes().value_or(0)))};
  }

 private:
  Coordinator& coordinator_;
  Store& store_;
};

struct MetricsServer {
  std::shared_ptr<Collector> collector;
  std::unique_ptr<prometheus::Exposer> exposer;
};

}  // namespace

std::string MetricsText(Coordinator& coordinator, Store& store) {
  return prometheus::TextSerializer().Serialize(Collector(coordinator, store).Collect());
}

absl::StatusOr<std::shared_ptr<void>> ServeMetrics(const Address& address, Coordinator& coordinator,
                                                   Store& store, const Access& access) {
  const std::string what = absl::StrCat("cannot serve metrics on ", address.HostPort(), ": ");
  if (!address.is_loopback()) {
    return absl::InvalidArgumentError(absl::StrCat(
        what,
        "that port has no TLS, so it must be on loopback, as 127.0.0.1:9410 is. From another "
        "machine, use `torchcts metrics`"));
  }
  if (!access.has_tokens()) {
    return absl::FailedPreconditionError(what + "TCP needs tokens; run `torchctsd init` first");
  }
  auto served = std::make_shared<MetricsServer>(std::make_shared<Collector>(coordinator, store));
  try {
    served->exposer = std::make_unique<prometheus::Exposer>(address.HostPort());
  } catch (const std::exception&) {
    return absl::UnavailableError(what + "is the port taken?");
  }
  // The check first, so that there is no moment without it.
  served->exposer->RegisterAuth([&access](const std::string&, const std::string& token) {
    return access.Authorize(token, "GetMetrics").ok();
  });
  served->exposer->RegisterCollectable(served->collector);
  return served;
}

}  // namespace torchcts
