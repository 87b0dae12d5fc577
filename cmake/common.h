// Headers that most sources parse. scripts/precompiled.sh compiles them once for all.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <nlohmann/json.hpp>
#include <optional>
#include <ranges>
#include <set>
#include <span>
#include <string>
#include <thread>
#include <unordered_map>
#include <variant>
#include <vector>

#ifdef GTEST_HAS_PTHREAD
#include <gmock/gmock.h>

#include <random>
#endif
