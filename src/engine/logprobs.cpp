#include "engine/logprobs.h"

#include <algorithm>

namespace outrider {

std::vector<PositionLogprobs> logprobs_of(Backend& backend, std::span<const LogitQuery> queries,
                                          int alternatives) {
  if (queries.empty()) return {};
  std::vector<LogitSummary> summaries(queries.size());
  backend.summarize(queries, summaries);

  const std::size_t count = std::min<std::size_t>(alternatives, queries.front().logits.size());
  std::vector<Candidate> best(queries.size() * count);
  if (count > 0) {
    std::vector<Ranking> raw;
    for (const LogitQuery& query : queries) raw.push_back({query.logits});
    backend.rank(raw, best);
  }

  std::vector<PositionLogprobs> results;
  for (std::size_t i = 0; i < queries.size(); ++i) {
    const LogitSummary& summary = summaries[i];
    PositionLogprobs& result = results.emplace_back(
        PositionLogprobs{{queries[i].token, summary.logit - summary.log_sum, summary.rank}});
    for (const Candidate& candidate : std::span(best).subspan(i * count, count)) {
      if (candidate.token == kNoToken) break;
      const int rank = static_cast<int>(result.top.size()) + 1;
      result.top.push_back({candidate.token, candidate.logit - summary.log_sum, rank});
    }
  }
  return results;
}

}  // namespace outrider
