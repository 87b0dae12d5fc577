find_package(simdjson REQUIRED)

outrider_library(checkpoint HOT USES base ops PRIVATE simdjson::simdjson)
