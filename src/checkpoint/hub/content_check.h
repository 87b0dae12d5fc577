#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

struct evp_md_ctx_st;

namespace outrider::hub {

// Checks a file's bytes against its ETag: the SHA-256 of a large file, or the SHA-1 that Git (or,
// without Git's prefix, some mirrors) gives a small one. An ETag of another form passes anything.
class ContentCheck {
 public:
  ContentCheck(std::string etag, std::uint64_t size);

  void add(std::string_view bytes);
  bool finish();

 private:
  using Digest = std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)>;

  std::string etag_;
  std::vector<Digest> candidates_;
};

}  // namespace outrider::hub
