torchcts_library(manifest manifest shared Boost::regex)
torchcts_library(plan plan manifest)
torchcts_library(report report manifest pugixml::pugixml)
torchcts_library(coverage coverage plan report)
torchcts_library(schedule schedule shared)
torchcts_library(store store shared migrations SQLite3::SQLite3)
torchcts_library(service service plan schedule store rpc api_services
                 gRPC::grpc++_reflection prometheus-cpp::pull OpenSSL::Crypto)
torchcts_program(torchctsd main.cc service cli11)
