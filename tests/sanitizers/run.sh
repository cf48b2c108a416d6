#!/usr/bin/env bash
# Runs a command with the sanitizers set up, and fails if any process that it starts has a report.
set -euo pipefail

reports=$TORCHCTS_BUILD_DIR/reports
rm -rf "$reports"
mkdir "$reports"
# Tests crash processes on purpose, and ask for more memory than there is.
options="log_path=$reports/report handle_segv=0 handle_sigbus=0 handle_sigfpe=0 allocator_may_return_null=1"
export UBSAN_OPTIONS="$options print_stacktrace=1"
# Executors end without freeing anything.
export ASAN_OPTIONS="$options detect_leaks=0"
here=$(dirname "$(realpath "$0")")
export TSAN_OPTIONS="$options suppressions=$here/tsan.supp"

# Instrumented frames are several times as large, and tests nest input up to our limits.
ulimit -s 65536

status=0
if [ "$TORCHCTS_PRESET" = sanitize ]; then
  # Python loads the executor and sim, and ASan must be there before it starts.
  LD_PRELOAD="$CONDA_PREFIX/lib/libasan.so $CONDA_PREFIX/lib/libstdc++.so.6" "$@" || status=$?
else
  "$@" || status=$?
fi
# PyTorch's own triu.out writes past a transposed target, into the next block's header. Our code is
# instrumented, so its overruns are reported where they happen.
if grep -rhE 'SUMMARY|runtime error' "$reports" | grep -v 'bad-free (.*/libc10.so'; then
  echo "The sanitizers' reports are in $reports" >&2
  exit 1
fi
exit "$status"
