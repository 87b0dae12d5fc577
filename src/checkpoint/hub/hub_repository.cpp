#include "checkpoint/hub/hub_repository.h"

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <map>
#include <mutex>

#include "base/log.h"
#include "base/text_file.h"
#include "checkpoint/hub/download.h"
#include "checkpoint/storage/concurrently.h"
#include "checkpoint/storage/fault.h"

namespace outrider::hub {
namespace {

constexpr std::size_t kDownloadsAtOnce = 4;
constexpr std::uint64_t kAnnouncedBytes = 32 << 20;

// Nearly every model has these, and one that has lost them runs on past its end tokens.
bool names_end_tokens(std::string_view file) {
  return file == "generation_config.json" || file == "tokenizer_config.json";
}

struct Address {
  std::string name;
  std::string revision;
  std::string subfolder;
};

class RangeReader final : public FileReader {
 public:
  RangeReader(Client& client, RemoteFile file) : client_(client), file_(std::move(file)) {}
  std::uint64_t size() const override { return file_.size; }

 private:
  std::string read_within(std::uint64_t offset, std::uint64_t count) const override {
    std::string bytes;
    client_.read(file_, offset, offset + count, [&](std::string_view piece) { bytes += piece; });
    return bytes;
  }

  Client& client_;
  RemoteFile file_;
};

class HubRepository final : public Repository {
 public:
  // `why_offline` is empty, or says why the cached commit is used. The hub is then asked only about
  // files that the cache knows nothing of, and never if there is no client.
  HubRepository(Address address, Cache cache, std::string commit, std::unique_ptr<Client> client,
                std::string why_offline)
      : address_(std::move(address)),
        cache_(std::move(cache)),
        commit_(std::move(commit)),
        client_(std::move(client)),
        why_offline_(std::move(why_offline)),
        has_given_up_(!client_ || client_->has_been_silent() || cache_.is_read_only()) {}

  std::string display_name(std::string_view file) const override {
    return join_path(address_.name, in_repository(file));
  }

  std::string remedy(std::string_view file) const override {
    std::error_code error;
    const std::string blob = std::filesystem::canonical(cached_path(file), error);
    if (is_cached(file)) return fmt::format("delete {} and run again to download it afresh", blob);
    if (why_offline_.empty()) return "try another --revision, or tell the model's publisher";
    return "only the cache was searched, as " + why_offline_;
  }

  bool has(std::string_view file) override { return is_cached(file) || describe(file); }

  std::vector<std::string> list() override {
    if (!why_offline_.empty()) return list_folder(cached_path(""), 1);
    const std::string prefix = address_.subfolder.empty() ? "" : address_.subfolder + "/";
    std::vector<std::string> names;
    for (const std::string& name : client_->list(address_.revision).files) {
      if (name.starts_with(prefix)) names.push_back(name.substr(prefix.size()));
    }
    return names;
  }

  std::unique_ptr<FileReader> open(std::string_view file) override {
    if (is_cached(file)) return std::make_unique<LocalFile>(cached_path(file));
    const RemoteFile remote = require(file);
    return std::make_unique<RangeReader>(*client_, remote);
  }

  std::string fetch_small(std::string_view file) override {
    if (!is_cached(file)) {
      if (require(file).size > kMaxTextFileBytes) {
        fail<Fault>("is larger than the limit of {}", format_bytes(kMaxTextFileBytes));
      }
      download({std::string(file)});
    }
    // A revision that the cache knows stays on its old commit until the new one's weights are in.
    if (client_ && !cache_.commit_of(address_.revision)) record_commit();
    return cached_path(file);
  }

  std::vector<std::string> fetch_weights(const std::vector<std::string>& files) override {
    std::vector<std::string> paths;
    std::vector<std::string> missing;
    for (const std::string& file : files) {
      paths.push_back(cached_path(file));
      if (!is_cached(file)) missing.push_back(file);
    }
    if (!missing.empty()) download(missing);
    if (client_) record_commit();
    return paths;
  }

 private:
  std::string in_repository(std::string_view file) const {
    return join_path(address_.subfolder, file);
  }
  std::string cached_path(std::string_view file) const {
    return join_path(cache_.snapshot(commit_), in_repository(file));
  }
  bool is_cached(std::string_view file) const { return is_regular_file(cached_path(file)); }
  void record_commit() const { cache_.set_commit(address_.revision, commit_); }

  std::optional<RemoteFile> describe(std::string_view file) {
    const std::string name = in_repository(file);
    if (cache_.knows_absent(commit_, name)) return std::nullopt;
    std::unique_lock lock(mutex_);
    if (const auto known = described_.find(name); known != described_.end())
      return known->second.file;
    lock.unlock();
    const Client::Answer answer = ask_about(file);
    if (answer.is_surely_absent) cache_.mark_absent(commit_, name);
    lock.lock();
    return (described_[name] = answer).file;
  }

  Client::Answer ask_about(std::string_view file) {
    const std::string name = in_repository(file);
    if (why_offline_.empty()) return client_->describe(commit_, name, Patience::kFull);
    // Only a download of the whole repository brings .gitattributes.
    const bool is_whole = is_regular_file(join_path(cache_.snapshot(commit_), ".gitattributes"));
    if (names_end_tokens(file) && !is_whole) return insist_on(name);
    if (has_given_up_) return {};
    try {
      return client_->describe(commit_, name, Patience::kBrief);
    } catch (const Fault& fault) {
      if (!has_given_up_.exchange(true)) {
        log::warning("{} {}; {}, which is not in the cache, is taken to be absent", address_.name,
                     fault.problem(), name);
      }
      return {};
    }
  }

  Client::Answer insist_on(const std::string& name) {
    if (!client_) {
      log::warning("{} is not in the cache, and may name end tokens; {}",
                   join_path(address_.name, name), why_offline_);
      return {};
    }
    try {
      return client_->describe(commit_, name, Patience::kFull);
    } catch (const Fault& fault) {
      throw Fault(fmt::format("is not in the cache, may name end tokens, and {}", fault.problem()),
                  "run again when the hub answers; or, if the model has no such file, set "
                  "HF_HUB_OFFLINE=1");
    }
  }

  RemoteFile require(std::string_view file) {
    std::optional<RemoteFile> remote = describe(file);
    if (!remote) fail<Fault>("{} is missing", file);
    return *std::move(remote);
  }

  void download(const std::vector<std::string>& files) {
    std::vector<RemoteFile> remotes;
    std::uint64_t total = 0;
    std::uint64_t needed = 0;
    for (const std::string& file : files) {
      total += remotes.emplace_back(require(file)).size;
      needed += bytes_to_download(cache_, remotes.back());
    }
    cache_.prepare_for(needed);
    if (needed >= kAnnouncedBytes) {
      log::info("downloading {} of {} into {}", format_bytes(needed), address_.name, cache_.root());
    }
    Progress progress("downloading " + address_.name, total);
    run_concurrently(files.size(), kDownloadsAtOnce, [&](std::size_t i) {
      const auto lock = cache_.lock(remotes[i].etag, files[i]);
      if (is_cached(files[i])) return progress.skip(static_cast<std::int64_t>(remotes[i].size));
      try {
        download_blob(*client_, cache_, remotes[i], progress);
      } catch (const Fault& fault) {
        throw Fault(fmt::format("{} {}", files[i], fault.problem()), fault.fix());
      }
      cache_.link(commit_, in_repository(files[i]), remotes[i].etag);
    });
    // Marks need a snapshot, which the first download makes.
    const std::lock_guard lock(mutex_);
    for (const auto& [name, answer] : described_) {
      if (answer.is_surely_absent) cache_.mark_absent(commit_, name);
    }
  }

  const Address address_;
  const Cache cache_;
  const std::string commit_;
  const std::unique_ptr<Client> client_;
  const std::string why_offline_;

  std::atomic<bool> has_given_up_;  // on files that a model can do without
  std::mutex mutex_;
  std::map<std::string, Client::Answer> described_;
};

bool holds_weights(const std::string& folder) {
  return std::ranges::any_of(list_folder(folder, 0), [](const std::string& name) {
    return name.ends_with(".safetensors") || name.ends_with(".bin");
  });
}

}  // namespace

bool is_repository_name(std::string_view name) {
  constexpr std::size_t kMaxLength = 200;
  const auto has = [&](std::string_view part) { return name.find(part) != std::string_view::npos; };
  // "--" stands for the slash in the cache.
  return name.size() <= kMaxLength && std::ranges::count(name, '/') == 1 &&
         is_safe_relative_path(name) && url_escape(name, "/") == name && !has("~") && !has("--") &&
         !has("..") && !name.starts_with('.');
}

std::unique_ptr<Repository> open_repository(const std::string& name, const std::string& revision,
                                            const std::string& subfolder,
                                            const Settings& settings) {
  const Address address{name, revision.empty() ? "main" : revision, subfolder};
  if (!is_safe_relative_path(address.revision)) {
    throw Fault(fmt::format("\"{}\" is not the name of a revision", excerpt(revision)),
                "give --revision a branch, a tag or a commit");
  }
  const Cache cache(settings.cache, name);
  const std::optional<std::string> cached = cache.commit_of(address.revision);
  const auto from_cache = [&](std::string why, std::unique_ptr<Client> client = nullptr) {
    return std::make_unique<HubRepository>(address, cache, *cached, std::move(client),
                                           std::move(why));
  };

  if (settings.is_offline) {
    if (cached) return from_cache("HF_HUB_OFFLINE is set; run once without it");
    throw Fault(fmt::format("is not a folder here, its revision {} is not in the cache at {}, and "
                            "HF_HUB_OFFLINE is set",
                            address.revision, cache.root()),
                "run once without HF_HUB_OFFLINE, or set HF_HUB_CACHE to a cache that has it");
  }
  std::unique_ptr<Client> client;
  try {
    client = std::make_unique<Client>(settings, name);
    if (cached && cache.is_read_only()) {
      return from_cache(
          fmt::format("{} is read-only; set HF_HUB_CACHE to a folder that this user may write to",
                      cache.root()),
          std::move(client));
    }
    const bool can_do_without =
        cached && holds_weights(join_path(cache.snapshot(*cached), subfolder));
    std::string commit =
        client->resolve(address.revision,
                        {join_path(subfolder, "config.json"), join_path(subfolder, "params.json")},
                        can_do_without ? Patience::kNone : Patience::kFull);
    return std::make_unique<HubRepository>(address, cache, std::move(commit), std::move(client),
                                           "");
  } catch (const Fault& fault) {
    if (!cached) throw;
    log::info("using the cached copy of {}, which {}", name, fault.problem());
    return from_cache(fmt::format("the model {}", fault.what()), std::move(client));
  }
}

}  // namespace outrider::hub
