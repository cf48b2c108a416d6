// The native host: for built-in devices, and backends that are a plain shared library.
#include <unistd.h>

#include <cstdio>
#include <string_view>

#include "worker/executor/entry.h"
#include "worker/executor/progress_page.h"

int main(int argc, char** argv) {
  if (argv[argc - 1] == std::string_view(torchcts::kForkFlag)) {
    torchcts_executor_fork();
    --argc;
  }
  const int status = torchcts_executor_main(argc, argv);
  std::fflush(nullptr);
  _exit(status);  // Tearing libtorch and a backend down is slow, and is not under test.
}
