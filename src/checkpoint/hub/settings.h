#pragma once

#include <string>

namespace outrider::hub {

// What the environment says about the Hugging Face hub, read as huggingface_hub reads it.
struct Settings {
  std::string endpoint;  // without a final slash
  std::string cache;
  std::string token;  // a secret: it belongs in no message
  bool is_offline = false;
  long metadata_seconds;  // how long the hub may stay silent about a file
  long download_seconds;  // and within one

  static Settings from_environment();
};

// Replaces a leading "~/", which no shell expands inside JSON or quotes.
std::string expand_home(const std::string& path);

}  // namespace outrider::hub
