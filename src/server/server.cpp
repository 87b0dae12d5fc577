#include "server/server.h"

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "base/log.h"
#include "server/api.h"
#include "server/engine_thread.h"
#include "server/http_server.h"
#include "server/metrics_text.h"

namespace outrider {
namespace {

// Requests that hold a thread but no place in the queue: being read, or only tokenized.
constexpr int kMaxUnqueuedRequests = 128;
constexpr std::size_t kMemoryInBodies = 128;  // for all requests, in bodies of the largest size

void log_activity(const std::stop_token& stop, const EngineThread& engine, double seconds) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any sleeper;
  for (Totals before = engine.totals();;) {
    sleeper.wait_for(lock, stop, std::chrono::duration<double>(seconds), [] { return false; });
    if (stop.stop_requested()) return;
    Totals now = engine.totals();
    if (const auto line = activity_line(before, now, seconds)) log::info("{}", *line);
    before = std::move(now);
  }
}

}  // namespace

void check_address(const ServerOptions& options) {
  const HttpServer trial(options.host, options.port, options.limits);
}

void run_server(Engine& engine, const ServedModel& model, const ServerOptions& options) {
  RequestMemory memory(kMemoryInBodies * options.limits.max_body_bytes);
  HttpServer http(options.host, options.port, options.limits);
  const int capacity = options.limits.max_queued_sequences;
  EngineThread engine_thread(engine, capacity);
  Api api(engine_thread, model, options);
  std::jthread logger;
  if (options.log_seconds > 0) {
    logger = std::jthread(log_activity, std::cref(engine_thread), options.log_seconds);
  }
  log::info("Listening on {}", http.url());
  http.run(api, memory, static_cast<std::size_t>(capacity) + kMaxUnqueuedRequests);
}

}  // namespace outrider
