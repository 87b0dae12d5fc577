#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "server/metrics.h"

namespace outrider {

// Prometheus's text format, under vLLM's names. A replica's number is its `engine` label.
std::string prometheus_text(std::span<const Totals> replicas, std::string_view model_name);

// A line for the log about the `seconds` between two totals, unless nothing happened in them.
std::optional<std::string> activity_line(const Totals& before, const Totals& now, double seconds);

}  // namespace outrider
