torchcts_library(agent agent shared api_services spdlog::spdlog)
