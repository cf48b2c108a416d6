#include "server/web/site.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <google/protobuf/json/json.h>

#include "proto/shared/status.h"
#include "proto/shared/text.h"
#include "server/page/document.h"
#include "server/web/page_cache.h"

namespace torchcts {
namespace {

constexpr std::string_view kLabStyles[] = {"lab.css"};
constexpr std::string_view kLabScripts[] = {"lab.js"};
constexpr char kHtml[] = "text/html; charset=utf-8";
constexpr int kQueuePage = 1000;
constexpr int kHistoryPage = 50;

const std::map<absl::StatusCode, int> kHttpStatuses = {{absl::StatusCode::kInvalidArgument, 400},
                                                       {absl::StatusCode::kUnauthenticated, 401},
                                                       {absl::StatusCode::kPermissionDenied, 403},
                                                       {absl::StatusCode::kNotFound, 404},
                                                       {absl::StatusCode::kUnavailable, 503}};

HttpResponse Reply(const char* type, std::shared_ptr<const std::string> body) {
  // A page's own policy is in the page, so that a saved copy has it too.
  return {.headers = {{"Content-Type", type},
                      {"Cache-Control", "no-store"},
                      {"Content-Security-Policy", "frame-ancestors 'none'"},
                      {"Referrer-Policy", "no-referrer"},
                      {"X-Content-Type-Options", "nosniff"}},
          .body = std::move(body)};
}

HttpResponse Reply(const char* type, std::string body) {
  return Reply(type, std::make_shared<const std::string>(std::move(body)));
}

HttpResponse Refusal(const absl::Status& status) {
  HttpResponse response = Reply("text/plain; charset=utf-8", TerminalSafe(status.message()) + "\n");
  const auto known = kHttpStatuses.find(status.code());
  response.status = known == kHttpStatuses.end() ? 500 : known->second;
  if (absl::IsUnauthenticated(status)) {
    response.headers.emplace_back("WWW-Authenticate", R"(Basic realm="torchcts")");
  }
  if (absl::IsUnavailable(status)) response.headers.emplace_back("Retry-After", "5");
  return response;
}

// A browser sends it as the password, and a program may send it as gRPC's clients do.
std::string TokenIn(std::string_view authorization) {
  const std::pair<std::string, std::string> words =
      absl::StrSplit(authorization, absl::MaxSplits(' ', 1));
  const std::string scheme = absl::AsciiStrToLower(words.first);
  if (scheme == "bearer") return words.second;
  std::string pair;
  if (scheme != "basic" || !absl::Base64Unescape(words.second, &pair)) return "";
  return pair.substr(pair.find(':') + 1);
}

absl::StatusOr<std::string> Json(const google::protobuf::Message& message) {
  std::string text;
  RETURN_IF_ERROR(google::protobuf::json::MessageToJsonString(
      message, &text, {.always_print_fields_with_no_presence = true}));
  return text;
}

class Site {
 public:
  explicit Site(Daemon& daemon) : daemon_(daemon), pages_(daemon.store()) {}

  absl::StatusOr<HttpResponse> Get(const HttpRequest& request) {
    auto [path, query] = std::pair<std::string_view, std::string_view>(
        absl::StrSplit(request.target, absl::MaxSplits('?', 1)));
    const std::string token = TokenIn(request.authorization);
    if (token.empty()) {
      return absl::UnauthenticatedError("give a viewer's token as the password, with any name");
    }
    if (absl::ConsumePrefix(&path, "/runs/")) {
      RETURN_IF_ERROR(daemon_.access().Authorize(token, "WatchRun").status());
      ASSIGN_OR_RETURN(auto page, pages_.Get(std::string(path)));
      return Reply(kHtml, std::move(page));
    }
    for (const char* method : {"ListRuns", "ListWorkers"}) {
      RETURN_IF_ERROR(daemon_.access().Authorize(token, method).status());
    }
    if (path != "/" && path != "/lab.json") {
      return absl::NotFoundError("there is no such page; the runs are listed at /");
    }
    ASSIGN_OR_RETURN(std::string lab, LabJson(absl::ConsumePrefix(&query, "page=") ? query : ""));
    if (path != "/") return Reply("application/json", std::move(lab));
    return Reply(kHtml, RenderDocument({.styles = kLabStyles,
                                        .scripts = kLabScripts,
                                        .blocks = DataBlock("lab", lab),
                                        .live = true}));
  }

 private:
  absl::StatusOr<std::string> RunsJson(bool unfinished, int size, std::string_view page) {
    v1::ListRunsRequest request;
    request.set_unfinished(unfinished);
    request.set_page_size(size);
    request.set_page_token(page);
    ASSIGN_OR_RETURN(const v1::ListRunsResponse runs, daemon_.coordinator().ListRuns(request));
    return Json(runs);
  }

  absl::StatusOr<std::string> LabJson(std::string_view page) {
    ASSIGN_OR_RETURN(const std::string queue, RunsJson(/*unfinished=*/true, kQueuePage, ""));
    ASSIGN_OR_RETURN(const std::string history, RunsJson(/*unfinished=*/false, kHistoryPage, page));
    v1::ListWorkersResponse list;
    for (v1::WorkerInfo& worker : daemon_.coordinator().Workers()) {
      *list.add_workers() = std::move(worker);
    }
    ASSIGN_OR_RETURN(const std::string workers, Json(list));
    return absl::StrCat(R"({"queue":)", queue, R"(,"history":)", history, R"(,"rigs":)", workers,
                        "}");
  }

  Daemon& daemon_;
  PageCache pages_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> ServeSite(const Address& address,
                                                      const std::filesystem::path& data_dir,
                                                      Daemon& daemon) {
  if (!address.is_tcp()) {
    return absl::InvalidArgumentError(
        "a browser cannot use a Unix socket; give --web-listen HOST:PORT or tcp://127.0.0.1:PORT");
  }
  if (!daemon.access().has_tokens()) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot serve web pages on ", address.HostPort(),
                     ": TCP needs tokens; run `torchctsd init` first"));
  }
  std::optional<TlsIdentity> tls;
  if (address.tls) {
    ASSIGN_OR_RETURN(tls, FindTls(data_dir));
  }
  return HttpServer::Start(
      address, tls, [site = std::make_shared<Site>(daemon)](const HttpRequest& request) {
        absl::StatusOr<HttpResponse> response = site->Get(request);
        return response.ok() ? *std::move(response) : Refusal(response.status());
      });
}

}  // namespace torchcts
