#include "checkpoint/hub/settings.h"

#include <pwd.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <ctime>
#include <sstream>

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

// Replaces $NAME and ${NAME} where the variable is set, as Python's expandvars does.
std::string expand_variables(std::string path) {
  const auto is_in_name = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  for (std::size_t at = path.find('$'); at != std::string::npos; at = path.find('$', at)) {
    const std::size_t braces = path[at + 1] == '{' ? 1 : 0;
    const std::size_t first = at + 1 + braces;
    std::size_t end = first;
    while (is_in_name(path[end])) ++end;
    const char* value = std::getenv(path.substr(first, end - first).c_str());
    if (value == nullptr || (braces > 0 && path[end] != '}')) {
      at = end;
      continue;
    }
    path.replace(at, end + braces - at, value);
    at += std::string_view(value).size();
  }
  return path;
}

std::string path_variable(const char* name, std::string fallback) {
  return expand_variables(expand_home(variable(name, std::move(fallback))));
}

std::string trimmed(std::string text) {
  constexpr std::string_view kBlank = " \t\r\n";
  text.erase(0, text.find_first_not_of(kBlank));
  return text.erase(text.find_last_not_of(kBlank) + 1);
}

// Empty if the file is not there or cannot be read.
std::string read_login_file(const std::string& path) {
  try {
    return is_regular_file(path) ? read_text_file(path) : "";
  } catch (const Error& error) {
    log::warning("going on without the Hugging Face login: {}", error.what());
    return "";
  }
}

// `logins` has a section for each login, with its hf_token and perhaps the time when that ends.
bool has_expired(const std::string& token, const std::string& logins) {
  bool is_ours = false;
  long long expires_at = 0;
  std::istringstream lines(logins);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with('[')) {
      if (is_ours) break;
      expires_at = 0;
    }
    const std::size_t equals = line.find('=');
    const std::string key = trimmed(line.substr(0, equals));
    const std::string value = trimmed(line.substr(equals + 1));
    if (key == "hf_token") is_ours = value == token;
    if (key == "expires_at") expires_at = std::strtoll(value.c_str(), nullptr, 10);
  }
  return is_ours && expires_at > 0 && expires_at <= std::time(nullptr);
}

std::string read_token(std::string token, const std::string& path) {
  if (token.empty() && !is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) {
    token = variable("HF_TOKEN", variable("HUGGING_FACE_HUB_TOKEN"));
    if (token.empty()) token = read_login_file(path);
  }
  token = trimmed(std::move(token));
  if (std::ranges::any_of(token, [](unsigned char c) { return c <= ' ' || c > '~'; })) {
    throw Fault("the Hugging Face token has spaces, line breaks or other stray characters in it",
                "set HF_TOKEN again, or run `hf auth login`");
  }
  return token;
}

}  // namespace

Settings Settings::from_environment(const std::string& cache, const std::string& token) {
  const std::string home =
      path_variable("HF_HOME", variable("XDG_CACHE_HOME", "~/.cache") + "/huggingface");
  std::string endpoint = variable("HF_ENDPOINT", "https://huggingface.co");
  while (endpoint.ends_with('/')) endpoint.pop_back();
  const bool is_offline = is_on("HF_HUB_OFFLINE") || is_on("TRANSFORMERS_OFFLINE");
  const std::string token_path = path_variable("HF_TOKEN_PATH", join_path(home, "token"));
  const std::string secret = is_offline ? "" : read_token(token, token_path);
  const std::string logins = token_path.substr(0, token_path.rfind('/') + 1) + "stored_tokens";
  return {
      .endpoint = std::move(endpoint),
      .cache = cache.empty() ? path_variable("HF_HUB_CACHE", variable("HUGGINGFACE_HUB_CACHE",
                                                                      join_path(home, "hub")))
                             : expand_home(cache),
      .token = secret,
      .has_token_expired = !secret.empty() && has_expired(secret, read_login_file(logins)),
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
