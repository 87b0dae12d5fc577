#include "checkpoint/hub/content_check.h"

#include <openssl/evp.h>

#include <algorithm>
#include <array>

#include "base/error.h"

namespace outrider::hub {

ContentCheck::ContentCheck(std::string etag, std::uint64_t size) : etag_(std::move(etag)) {
  if (etag_.find_first_not_of("0123456789abcdef") != std::string::npos) return;
  const auto start = [&](const EVP_MD* algorithm) {
    const Digest& digest = candidates_.emplace_back(EVP_MD_CTX_new(), EVP_MD_CTX_free);
    if (EVP_DigestInit_ex(digest.get(), algorithm, nullptr) != 1) fail("OpenSSL cannot hash");
  };
  if (etag_.size() == 64) start(EVP_sha256());
  if (etag_.size() == 40) {
    start(EVP_sha1());
    add(fmt::format("blob {}{}", size, '\0'));
    start(EVP_sha1());
  }
}

void ContentCheck::add(std::string_view bytes) {
  for (const Digest& digest : candidates_) {
    EVP_DigestUpdate(digest.get(), bytes.data(), bytes.size());
  }
}

bool ContentCheck::finish() {
  const auto matches = [&](const Digest& digest) {
    std::array<unsigned char, EVP_MAX_MD_SIZE> hash{};
    unsigned length = 0;
    EVP_DigestFinal_ex(digest.get(), hash.data(), &length);
    std::string hex;
    for (unsigned i = 0; i < length; ++i) hex += fmt::format("{:02x}", hash[i]);
    return hex == etag_;
  };
  return candidates_.empty() || std::ranges::any_of(candidates_, matches);
}

}  // namespace outrider::hub
