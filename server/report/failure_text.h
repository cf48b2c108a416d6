// A failure in words, the same on a terminal, in the report and in JUnit XML.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "torchcts/v1/case.pb.h"

namespace torchcts {

// One line that a POSIX shell splits back into `words`.
std::string ShellCommand(std::span<const std::string> words);

// "wrong_value: 3 of 10 elements differ", on one short line. Safe for a terminal.
std::string FailureHeadline(const v1::Failure& failure);

// "killed by SIGSEGV", "timed out after 2.0 s" or "exited with code 1".
std::string DescribeDeath(const v1::Death& death);

// Labelled lines, each indented and ending in a newline. Safe for a terminal.
// `rerun` may be empty.
std::string DescribeFailure(const v1::Failure& failure, std::string_view rerun,
                            bool with_traceback);

// The gravest failure. A case that failed without naming one gets one that says so.
const v1::Failure& MainFailure(const v1::CaseResult& result);

}  // namespace torchcts
