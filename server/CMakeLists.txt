torchcts_library(manifest manifest shared Boost::regex)
# The executor compiles this too, so that all refuse the same recordings.
torchcts_library(recording_format ${TORCHCTS_ROOT}/worker/executor/recording shared)
torchcts_library(plan plan manifest recording_format)
torchcts_library(report report manifest pugixml::pugixml)
torchcts_library(page page report)
torchcts_embed(page page/assets)
torchcts_library(coverage coverage plan report)
torchcts_library(schedule schedule shared)
torchcts_library(store store shared migrations SQLite3::SQLite3)
torchcts_library(service service plan schedule store rpc api_services
                 gRPC::grpc++_reflection prometheus-cpp::pull OpenSSL::Crypto)
torchcts_library(web web service page OpenSSL::SSL)
torchcts_program(torchctsd main.cc web cli11)
