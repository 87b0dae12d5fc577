find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_path(RAPIDJSON_INCLUDE_DIR rapidjson/rapidjson.h REQUIRED)  # only its detection of encodings
find_package(spdlog REQUIRED)
find_package(Threads REQUIRED)

outrider_library(base HOT
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
  PRIVATE spdlog::spdlog)
target_include_directories(outrider_base SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIR})
