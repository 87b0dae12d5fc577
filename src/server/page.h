#pragma once

#include <string_view>

namespace outrider {

// The files of page/ as one HTML document, put together by the build.
std::string_view chat_page();

}  // namespace outrider
