// Compiles the two functions of the fmt library that the back end calls, from its headers.
#define FMT_HEADER_ONLY
#include <fmt/format.h>

extern const auto kFormat =
    static_cast<std::string (*)(fmt::string_view, fmt::format_args)>(fmt::vformat);
extern const auto kPrint =
    static_cast<void (*)(std::FILE*, fmt::string_view, fmt::format_args)>(fmt::vprint);
