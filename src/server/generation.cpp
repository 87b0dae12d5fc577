#include "server/generation.h"

#include <algorithm>
#include <utility>

#include "base/json.h"
#include "base/stopwatch.h"

namespace outrider {
namespace {

// So that each token's text can be shown with its origin.
std::vector<JobUpdate> one_for_each_token(JobUpdate update) {
  const std::vector<OutputToken> tokens = std::exchange(update.tokens, {});
  auto summary = std::exchange(update.summary, {});
  std::vector<JobUpdate> parts(std::max<std::size_t>(tokens.size(), 1));
  parts.front() = std::move(update);
  for (std::size_t i = 0; i < tokens.size(); ++i) parts[i].tokens = {tokens[i]};
  parts.back().summary = std::move(summary);
  return parts;
}

std::vector<Job> take_jobs(Request& request) {
  std::vector<Job> jobs;
  for (Choice& choice : request.choices) jobs.push_back(std::move(choice.job));
  return jobs;
}

// Estimates of the memory that the server and the engine keep until the reply is complete.
std::size_t held_bytes(const Reply& reply) {
  constexpr std::size_t kBytesPerToken = 16;
  std::size_t tokens = reply.request.choices.front().job.sampling.rules->listed_tokens();
  for (const Choice& choice : reply.request.choices) tokens += choice.job.prompt.size();
  return reply.settings_bytes + kBytesPerToken * tokens;
}

std::size_t held_bytes(const Output& output) {
  std::size_t bytes =
      output.text.size() + output.reasoning.size() + sizeof(Round) * output.rounds.size();
  for (const OutputToken& token : output.tokens) {
    bytes +=
        sizeof token + (token.logprobs ? sizeof(TokenLogprob) * token.logprobs->top.size() : 0);
  }
  for (const PositionLogprobs& position : output.prompt_logprobs) {
    bytes += sizeof position + sizeof(TokenLogprob) * position.top.size();
  }
  return bytes;
}

class Generation {
 public:
  Generation(Replicas& engine, Reply& reply, ReplyWriter& writer, RequestMemory::Claim& claim,
             Exchange& exchange)
      : held_bytes_(held_bytes(reply)),
        ticket_(engine, take_jobs(reply.request)),
        reply_(reply),
        writer_(writer),
        claim_(claim),
        exchange_(exchange),
        unfinished_(reply.outputs.size()) {}

  void answer_whole(HttpHeaders headers) {
    while (is_running()) collect(reply_.server.keep_alive_seconds);
    if (unfinished_ > 0) return;
    headers.emplace_back("Content-Type", "application/json");
    exchange_.respond({.headers = std::move(headers), .body = writer_.whole()});
  }

  void answer_as_stream(HttpHeaders headers) {
    headers.insert(headers.end(), {{"Content-Type", "text/event-stream; charset=utf-8"},
                                   {"Cache-Control", "no-cache"},
                                   {"X-Accel-Buffering", "no"}});
    exchange_.begin_stream({.headers = std::move(headers), .body = writer_.open()});
    try {
      relay();
      if (unfinished_ == 0) events_ += writer_.close();
    } catch (const std::exception&) {
      events_ += writer_.interrupt(ApiError::current());
    }
    exchange_.write(std::move(events_));
    exchange_.end_stream();
  }

 private:
  bool is_running() const { return unfinished_ > 0 && !exchange_.client().stop_requested(); }

  void relay() {
    const double longest_silence = reply_.server.keep_alive_seconds;
    for (Stopwatch silence; is_running();) {
      collect(longest_silence - silence.seconds());
      if (events_.empty() && silence.seconds() < longest_silence) continue;
      exchange_.write(events_.empty() ? writer_.keep_alive() : std::exchange(events_, {}));
      silence = {};
    }
  }

  void collect(double seconds) {
    const ReplyOptions& options = reply_.request.reply;
    for (auto& [choice, update] : ticket_.wait(exchange_.client(), seconds)) {
      if (options.stream && options.token_origins) {
        for (JobUpdate& part : one_for_each_token(std::move(update))) add(choice, std::move(part));
      } else {
        add(choice, std::move(update));
      }
    }
  }

  void add(int choice, JobUpdate update) {
    const Output added = reply_.request.choices[choice].decoder.take(std::move(update));
    if (added.ending && added.ending->finish == Finish::kError) {
      throw ApiError(400, added.ending->summary.error);
    }
    claim_.require(held_bytes_ += held_bytes(added));
    unfinished_ -= added.ending.has_value();
    reply_.outputs[choice].append(added);
    if (reply_.request.reply.stream) events_ += writer_.advance(choice, added);
  }

  std::size_t held_bytes_;  // counted before the ticket takes the jobs
  Replicas::Ticket ticket_;
  Reply& reply_;
  ReplyWriter& writer_;
  RequestMemory::Claim& claim_;
  Exchange& exchange_;
  std::size_t unfinished_;
  std::string events_;  // not yet written
};

}  // namespace

void generate(Replicas& engine, Reply& reply, ReplyWriter& writer, RequestMemory::Claim& claim,
              Exchange& exchange, HttpHeaders headers) {
  claim.require(held_bytes(reply));
  Generation generation(engine, reply, writer, claim, exchange);
  if (reply.request.reply.stream) {
    generation.answer_as_stream(std::move(headers));
  } else {
    generation.answer_whole(std::move(headers));
  }
}

}  // namespace outrider
