#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "server/metrics.h"

namespace outrider {

// Prometheus's text format, under vLLM's names.
std::string prometheus_text(const Totals& totals, std::string_view model_name);

// A line for the log about the `seconds` between two totals, unless nothing happened in them.
std::optional<std::string> activity_line(const Totals& before, const Totals& now, double seconds);

}  // namespace outrider
