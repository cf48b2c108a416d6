// The native host: for built-in devices, and backends that are a plain shared library.
#include <unistd.h>

#include <cstdio>

#include "worker/executor/entry.h"

int main(int argc, char** argv) {
  const int status = torchcts_executor_main(argc, argv);
  std::fflush(nullptr);
  _exit(status);  // Tearing libtorch and a backend down is slow, and is not under test.
}
