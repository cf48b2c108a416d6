#pragma once

// The executor's one entry point, with the meaning of main. Its hosts are main.cc and host.py.
extern "C" int torchcts_executor_main(int argc, char** argv);
