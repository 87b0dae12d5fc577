find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(simdjson REQUIRED)

outrider_library(checkpoint HOT USES base ops
  PRIVATE CURL::libcurl OpenSSL::Crypto simdjson::simdjson)
