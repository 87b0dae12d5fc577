#pragma once

#include <string>
#include <vector>

#include "base/token.h"
#include "cli/command_line.h"
#include "request/request.h"

namespace outrider {

// The requests that `bench` times. Each has a seed, so every run of it gives the same tokens.
class Workload {
 public:
  // Throws an Error that names the line of any request at fault.
  Workload(const CommandLine& line, const ServedModel& model);

  const std::string& source() const { return source_; }
  int size() const { return static_cast<int>(bodies_.size()); }
  Request request(int index) const;

 private:
  const ServedModel& model_;
  std::string source_;
  std::vector<std::string> bodies_;  // JSON
};

// Lets the sampling flags override the body, and gives it a seed by its index if it has none.
void make_repeatable(const CommandLine& line, std::int64_t index, Json& body);

// A greedy request for `max_tokens` tokens after `prompt`, which no token stops.
Request fixed_length_request(const ServedModel& model, const std::vector<Token>& prompt,
                             int max_tokens);

std::vector<Token> random_tokens(const ServedModel& model, int count, unsigned seed);

}  // namespace outrider
