#include "checkpoint/hub/settings.h"

#include <pwd.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/log.h"
#include "base/text_file.h"
#include "checkpoint/storage/fault.h"
#include "checkpoint/storage/repository.h"

namespace outrider::hub {
namespace {

std::string variable(const char* name, std::string fallback = "") {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? std::string(value) : std::move(fallback);
}

bool is_on(const char* name) {
  const std::string value = variable(name);
  return std::ranges::any_of(std::array{"1", "on", "yes", "true"}, [&](const char* word) {
    return strcasecmp(value.c_str(), word) == 0;
  });
}

long seconds(const char* name, long fallback) {
  constexpr long kDay = 24L * 60 * 60;
  const long value = std::strtol(variable(name).c_str(), nullptr, 10);
  return value > 0 ? std::min(value, kDay) : fallback;
}

std::string read_token(const std::string& hub_home) {
  if (is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return "";
  std::string token = variable("HF_TOKEN", variable("HUGGING_FACE_HUB_TOKEN"));
  const std::string path = expand_home(variable("HF_TOKEN_PATH", join_path(hub_home, "token")));
  if (token.empty() && is_regular_file(path)) {
    try {
      token = read_text_file(path);
    } catch (const Error& error) {
      log::warning("going on without a Hugging Face token: {}", error.what());
    }
  }
  constexpr std::string_view kBlank = " \t\r\n";
  token.erase(0, token.find_first_not_of(kBlank));
  token.erase(token.find_last_not_of(kBlank) + 1);
  if (std::ranges::any_of(token, [](unsigned char c) { return c <= ' ' || c > '~'; })) {
    throw Fault("the Hugging Face token has spaces, line breaks or other stray characters in it",
                "set HF_TOKEN again, or run `hf auth login`");
  }
  return token;
}

}  // namespace

Settings Settings::from_environment() {
  const std::string home =
      expand_home(variable("HF_HOME", variable("XDG_CACHE_HOME", "~/.cache") + "/huggingface"));
  std::string endpoint = variable("HF_ENDPOINT", "https://huggingface.co");
  while (endpoint.ends_with('/')) endpoint.pop_back();
  const bool is_offline = is_on("HF_HUB_OFFLINE") || is_on("TRANSFORMERS_OFFLINE");
  return {
      .endpoint = std::move(endpoint),
      .cache = expand_home(
          variable("HF_HUB_CACHE", variable("HUGGINGFACE_HUB_CACHE", join_path(home, "hub")))),
      .token = is_offline ? "" : read_token(home),
      .is_offline = is_offline,
      .metadata_seconds = seconds("HF_HUB_ETAG_TIMEOUT", 10),
      .download_seconds = seconds("HF_HUB_DOWNLOAD_TIMEOUT", 30),
  };
}

std::string expand_home(const std::string& path) {
  if (!path.starts_with("~/")) return path;
  std::string home = variable("HOME");
  if (const passwd* user = home.empty() ? getpwuid(getuid()) : nullptr) home = user->pw_dir;
  return home + path.substr(1);
}

}  // namespace outrider::hub
