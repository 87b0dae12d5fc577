#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/hub/http.h"
#include "checkpoint/hub/settings.h"

namespace outrider::hub {

struct RemoteFile {
  std::string url;
  std::string etag;  // a hash of its content, fit to be a file's name
  std::uint64_t size;
};

bool is_commit_hash(std::string_view text);

// How long a request may take, for a caller that can do without its answer.
enum class Patience : std::uint8_t {
  kNone,   // one short chance
  kBrief,  // a few, with short pauses
  kFull,
};

// Talks to the hub about one repository, with retries. It needs only the /resolve/ routes, which
// every mirror has. Any thread may call it. Failures throw a Fault that says what to do.
class Client {
 public:
  Client(Settings settings, std::string repository);

  // The commit that a branch or tag stands for, learnt by asking for one of `likely_files`.
  std::string resolve(const std::string& revision, const std::vector<std::string>& likely_files,
                      Patience patience);
  // Whether the hub has let a request time out.
  bool has_been_silent() const { return has_been_silent_; }

  struct Answer {
    std::optional<RemoteFile> file;
    bool is_surely_absent = false;  // the hub said so itself, rather than a mirror's bare 404
  };
  Answer describe(const std::string& commit, std::string_view file, Patience patience);

  // Passes the bytes from `begin` up to `end` to the sink, in order and each once.
  void read(const RemoteFile& file, std::uint64_t begin, std::uint64_t end,
            FunctionRef<void(std::string_view)> sink);

  struct Listing {
    std::string commit;
    std::vector<std::string> files;
  };
  // Empty where the hub will not say.
  Listing list(const std::string& revision);

 private:
  std::string file_url(const std::string& revision, std::string_view file) const;
  HttpResponse ask_hub(HttpRequest request, BodySink sink);
  HttpResponse follow(HttpRequest request, BodySink sink);
  HttpResponse head(const std::string& url, Patience patience);
  bool wait_to_retry(const HttpResponse& response, int failures, Patience patience);
  std::string token_advice() const;
  [[noreturn]] void explain(const HttpResponse& response) const;

  const Settings settings_;
  const std::string repository_;
  const std::string origin_;
  Http http_;
  std::atomic<bool> is_reachable_ = false;
  std::atomic<bool> has_been_silent_ = false;
  std::atomic<bool> is_token_stale_;
};

}  // namespace outrider::hub
