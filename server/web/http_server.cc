#include "server/web/http_server.h"

#include <absl/strings/str_cat.h>

#include <atomic>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/ssl.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>
#include <chrono>
#include <thread>

#include "proto/shared/log.h"

namespace torchcts {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;

constexpr int kMaxConnections = 256;
constexpr std::chrono::seconds kRequestTime(10);
constexpr std::chrono::seconds kResponseTime(300);
// After a failed accept, as when the process has no descriptor left.
constexpr std::chrono::milliseconds kAcceptRest(100);

// In the order in which they must outlive each other: a queued step owns its connection.
struct Shared {
  HttpServer::Handler handler;
  bool has_tls = false;
  std::atomic<int> connections = 0;
  asio::ssl::context tls{asio::ssl::context::tls_server};
  asio::io_context io;
  asio::thread_pool handlers{HttpServer::kHandlerThreads};
};

HttpResponse Plain(http::status status, std::string_view text) {
  return {static_cast<int>(status),
          {{"Content-Type", "text/plain"}, {"Allow", "GET, HEAD"}},
          std::make_shared<std::string>(text)};
}

// All but Answer runs on the one thread of `io`.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Shared& shared, tcp::socket socket)
      : shared_(shared), stream_(std::move(socket), shared.tls), deadline_(shared.io) {
    ++shared_.connections;
  }
  ~Connection() { --shared_.connections; }

  void Start() {
    CloseAfter(kRequestTime);
    if (!shared_.has_tls) return Read();
    stream_.async_handshake(asio::ssl::stream_base::server,
                            [self = shared_from_this()](error_code error) {
                              if (!error) self->Read();
                            });
  }

 private:
  void WithStream(const auto& use) { shared_.has_tls ? use(stream_) : use(stream_.next_layer()); }

  void CloseAfter(std::chrono::seconds time) {
    deadline_.expires_after(time);
    deadline_.async_wait([weak = weak_from_this()](error_code error) {
      if (const auto self = weak.lock(); self && !error) {
        std::ignore = self->stream_.next_layer().close(error);
      }
    });
  }

  // The parser refuses a header of more than 8 KB. No body is read.
  void Read() {
    WithStream([&](auto& stream) {
      http::async_read_header(stream, buffer_, parser_,
                              [self = shared_from_this()](error_code error, size_t) {
                                if (error) return;
                                self->CloseAfter(kResponseTime);
                                asio::post(self->shared_.handlers, [self] {
                                  self->answer_ = self->Answer();
                                  asio::post(self->shared_.io, [self] { self->Write(); });
                                });
                              });
    });
  }

  HttpResponse Answer() const {
    const auto& request = parser_.get();
    if (request.method() != http::verb::get && request.method() != http::verb::head) {
      return Plain(http::status::method_not_allowed, "these pages can only be read\n");
    }
    try {
      return shared_.handler(
          {std::string(request.target()), std::string(request[http::field::authorization])});
    } catch (const std::exception& problem) {
      // Such as a lack of memory. A page is not worth the coordinator's runs.
      LogWarning(absl::StrCat("cannot make a web page: ", problem.what()));
      return Plain(http::status::internal_server_error, "see the coordinator's log\n");
    }
  }

  void Write() {
    response_.result(answer_.status);
    for (const auto& [name, value] : answer_.headers) response_.set(name, value);
    response_.keep_alive(false);
    response_.content_length(answer_.body->size());
    if (parser_.get().method() != http::verb::head) {
      response_.body() = {answer_.body->data(), answer_.body->size()};
    }
    WithStream([&](auto& stream) {
      http::async_write(stream, response_, [self = shared_from_this()](error_code, size_t) {});
    });
  }

  Shared& shared_;
  asio::ssl::stream<tcp::socket> stream_;
  asio::steady_timer deadline_;
  boost::beast::flat_buffer buffer_;
  http::request_parser<http::empty_body> parser_;
  HttpResponse answer_;
  http::response<http::span_body<const char>> response_;
};

class Listener final : public HttpServer {
 public:
  // Throws boost::system::system_error.
  Listener(Address address, const std::optional<TlsIdentity>& tls, Handler handler)
      : address_(std::move(address)), shared_{std::move(handler), tls.has_value()} {
    if (tls) {
      SSL_CTX_set_min_proto_version(shared_.tls.native_handle(), TLS1_2_VERSION);
      shared_.tls.use_certificate_chain(asio::buffer(tls->certificates));
      shared_.tls.use_private_key(asio::buffer(tls->key), asio::ssl::context::pem);
    }
    const auto found =
        tcp::resolver(shared_.io).resolve(address_.host, absl::StrCat(address_.port));
    acceptor_ = tcp::acceptor(shared_.io, found.begin()->endpoint());
    address_.port = acceptor_.local_endpoint().port();
    Accept();
    thread_ = std::jthread([this] { shared_.io.run(); });
  }
  ~Listener() override { shared_.io.stop(); }

  std::string url() const override {
    return absl::StrCat(shared_.has_tls ? "https://" : "http://", address_.HostPort(), "/");
  }

 private:
  void Accept() {
    acceptor_.async_accept([this](error_code error, tcp::socket socket) {
      if (!error && shared_.connections < kMaxConnections) {
        std::make_shared<Connection>(shared_, std::move(socket))->Start();
      }
      if (!error) return Accept();
      rest_.expires_after(kAcceptRest);
      rest_.async_wait([this](error_code) { Accept(); });
    });
  }

  Address address_;
  Shared shared_;
  tcp::acceptor acceptor_{shared_.io};
  asio::steady_timer rest_{shared_.io};
  std::jthread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const Address& address,
                                                              const std::optional<TlsIdentity>& tls,
                                                              Handler handler) {
  try {
    return std::make_unique<Listener>(address, tls, std::move(handler));
  } catch (const boost::system::system_error& problem) {
    return absl::UnavailableError(absl::StrCat(
        "cannot serve web pages on ", address.HostPort(), ": ", problem.code().message(),
        "; is the port taken, or the host not this machine?"));
  }
}

}  // namespace torchcts
