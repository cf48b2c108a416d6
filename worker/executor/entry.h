#pragma once

// The executor's entry point, with the meaning of main. Its hosts are main.cc and host.py.
extern "C" int torchcts_executor_main(int argc, char** argv);

// For a host whose last argument is kForkFlag. It returns in each fork, and never in the caller.
extern "C" void torchcts_executor_fork();
