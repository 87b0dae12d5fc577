#pragma once

#include <string>

namespace outrider::hub {

// What the environment says about the Hugging Face hub, read as huggingface_hub reads it.
struct Settings {
  std::string endpoint;  // without a final slash
  std::string cache;
  std::string token;               // a secret: it belongs in no message
  bool has_token_expired = false;  // by the record of the login that gave it
  bool is_offline = false;
  long metadata_seconds;  // how long the hub may stay silent about a file
  long download_seconds;  // and within one

  // A cache or a token that is not empty stands in for the environment's.
  static Settings from_environment(const std::string& cache, const std::string& token);
};

// Replaces a leading "~/", which no shell expands inside JSON or quotes.
std::string expand_home(const std::string& path);

}  // namespace outrider::hub
