#include "checkpoint/hub/download.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

#include "checkpoint/hub/content_check.h"
#include "checkpoint/storage/fault.h"

namespace outrider::hub {
namespace {

bool has_blob(const Cache& cache, const RemoteFile& file) {
  return size_of_file(cache.blob(file.etag)) == file.size;
}

// Hashes what an earlier attempt left, and returns its length.
std::uint64_t hash_start(const LocalFile& partial, std::uint64_t limit, ContentCheck& check) {
  constexpr std::uint64_t kPieceBytes = 4 << 20;
  const std::uint64_t length = std::min(partial.size(), limit);
  for (std::uint64_t at = 0; at < length; at += kPieceBytes) {
    check.add(partial.read(at, std::min(kPieceBytes, length - at)));
  }
  return length;
}

// Fills the partial blob, and says whether its bytes are the right ones.
bool complete_partial(Client& client, const Cache& cache, const RemoteFile& file,
                      Progress& progress) {
  const std::string path = cache.partial_blob(file.etag);
  if (size_of_file(path) > file.size) unlink(path.c_str());
  const Descriptor out(open(path.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666));
  if (out.get() < 0) cache.fail_to_write(errno);

  ContentCheck check(file.etag, file.size);
  std::uint64_t length = hash_start(LocalFile(path), file.size, check);
  progress.skip(static_cast<std::int64_t>(length));
  client.read(file, length, file.size, [&](std::string_view piece) {
    check.add(piece);
    progress.advance(piece.size());
    while (!piece.empty()) {
      const ssize_t count =
          TEMP_FAILURE_RETRY(pwrite(out.get(), piece.data(), piece.size(), length));
      if (count < 0) cache.fail_to_write(errno);
      length += count;
      piece.remove_prefix(count);
    }
  });
  // Without this, a power cut could leave a blob with its name but not its bytes.
  if (fdatasync(out.get()) != 0 && errno != EINVAL) cache.fail_to_write(errno);
  return check.finish();
}

}  // namespace

std::uint64_t bytes_to_download(const Cache& cache, const RemoteFile& file) {
  if (has_blob(cache, file)) return 0;
  return file.size - std::min(file.size, size_of_file(cache.partial_blob(file.etag)).value_or(0));
}

void download_blob(Client& client, const Cache& cache, const RemoteFile& file, Progress& progress) {
  const auto size = static_cast<std::int64_t>(file.size);
  if (has_blob(cache, file)) return progress.skip(size);
  const std::string partial = cache.partial_blob(file.etag);
  constexpr int kAttempts = 2;  // the first may have resumed from bad bytes
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    if (complete_partial(client, cache, file, progress)) {
      if (std::rename(partial.c_str(), cache.blob(file.etag).c_str()) == 0) return;
      const int error = errno;
      if (has_blob(cache, file)) return;  // a writer without the lock finished first
      cache.fail_to_write(error);
    }
    unlink(partial.c_str());
    progress.skip(-size);
  }
  throw Fault("arrived damaged twice: its hash is not the one that the hub gives",
              "run again later, or without the proxy or mirror (HF_ENDPOINT) that is in between");
}

}  // namespace outrider::hub
