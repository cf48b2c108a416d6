torchcts_library(agent agent rpc OpenSSL::Crypto)
torchcts_program(torchcts-worker agent/main.cc agent CLI11::CLI11)
add_subdirectory(executor)
