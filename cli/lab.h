// A client's calls to a coordinator, repeated while it is out of reach.
#pragma once

#include <absl/status/statusor.h>
#include <absl/synchronization/notification.h>

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "proto/rpc/connection.h"
#include "proto/shared/status.h"
#include "torchcts/v1/run_service.pb.h"

namespace torchcts {

struct Submission {
  v1::SubmitRunRequest request;
  // The file of the spec's backend_wheel.
  std::filesystem::path wheel;
};

// One thread at a time, but for Close() and connection().
class Lab {
 public:
  // How long a coordinator may be out of reach.
  struct Patience {
    // For one that a script has only just started.
    absl::Duration at_first = absl::Seconds(3);
    // Long enough for one to be restarted.
    absl::Duration later = absl::Minutes(5);
  };
  using Notice = std::function<void(const std::string&)>;

  Lab(const Endpoint& endpoint, Patience patience, Notice notice);

  // With the environment's credentials and TORCHCTS_SERVER_TIMEOUT. Errors are InvalidArgument.
  static absl::StatusOr<std::unique_ptr<Lab>> Open(const std::string& server, Notice notice);

  template <typename Response>
  absl::StatusOr<Response> Ask(const google::protobuf::Message& request) {
    Response response;
    RETURN_IF_ERROR(
        Persist([&] { return connection_.Call(request, response, absl::Seconds(30)); }));
    return response;
  }

  // Every page of a list, as one.
  template <typename Response, typename Request>
  absl::StatusOr<Response> AskAll(Request request) {
    Response all;
    request.set_page_size(1000);
    do {
      ASSIGN_OR_RETURN(const Response page, Ask<Response>(request));
      all.MergeFrom(page);
      request.set_page_token(page.next_page_token());
    } while (!request.page_token().empty());
    all.clear_next_page_token();
    return all;
  }

  // Uploads the wheel if the coordinator lacks it. Returns the run's id.
  absl::StatusOr<std::string> Submit(const Submission& submission);

  // Gives each event once, up to the run's end.
  absl::Status Watch(v1::WatchRunRequest request,
                     absl::FunctionRef<void(v1::WatchRunResponse&)> on_event);

  // Unavailable once patience has run out.
  absl::Status Persist(absl::FunctionRef<absl::Status()> call);
  Connection& connection() { return connection_; }
  void Close();

 private:
  absl::Status UploadWheel(const Submission& submission);

  Connection connection_;
  const Patience patience_;
  const Notice notice_;
  absl::Notification closed_;
  bool reached_ = false;
  std::optional<absl::Time> lost_since_;
};

}  // namespace torchcts
