#include "checkpoint/formats/zip.h"

#include <algorithm>

#include "checkpoint/formats/byte_cursor.h"

namespace outrider {
namespace {

constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kCentralHeader = "PK\1\2";
constexpr std::string_view kEnd = "PK\5\6";
constexpr std::string_view kEnd64 = "PK\6\6";
constexpr std::string_view kEnd64Locator = "PK\6\7";

constexpr std::uint64_t kLocalHeaderBytes = 30;
constexpr std::uint64_t kEndBytes = 22;
constexpr std::uint64_t kEnd64Bytes = 56;
constexpr std::uint64_t kLocatorBytes = 20;
constexpr std::uint64_t kMaxCommentBytes = 1024;  // torch writes none
constexpr std::uint64_t kMaxDirectoryBytes = 64 << 20;
constexpr std::uint64_t kSeeZip64Field = 0xffffffff;

// A cursor just past the record's signature.
ByteCursor open_record(std::string_view bytes, std::string_view signature) {
  if (!bytes.starts_with(signature)) fail<Fault>("damaged: a ZIP record is not where it should be");
  return {bytes.substr(signature.size()), "ZIP directory"};
}

ZipDirectory::Extent find_directory(const FileReader& file) {
  const std::uint64_t tail_bytes =
      std::min(file.size(), kLocatorBytes + kEndBytes + kMaxCommentBytes);
  const std::string tail_text = file.read(file.size() - tail_bytes, tail_bytes);
  const std::string_view tail = tail_text;
  const std::size_t end = tail.rfind(kEnd);
  if (end == std::string_view::npos || tail.size() - end < kEndBytes) {
    fail<Fault>("truncated, as a half-finished download is: the ZIP directory at its end is gone");
  }
  if (end < kLocatorBytes || !tail.substr(end - kLocatorBytes).starts_with(kEnd64Locator)) {
    ByteCursor record = open_record(tail.substr(end), kEnd);
    record.take(8);  // disks and counts
    const std::uint64_t bytes = record.number(4);
    return {record.number(4), bytes};
  }
  ByteCursor locator = open_record(tail.substr(end - kLocatorBytes), kEnd64Locator);
  locator.take(4);  // disk
  const std::string end64 = file.read(locator.number(8), kEnd64Bytes);
  ByteCursor record = open_record(end64, kEnd64);
  record.take(36);  // size, versions, disks and counts
  const std::uint64_t bytes = record.number(8);
  return {record.number(8), bytes};
}

// The 64-bit values of those fields that overflowed, in their order.
ByteCursor zip64_values(std::string_view extra) {
  constexpr std::uint64_t kZip64Tag = 1;
  for (ByteCursor fields(extra, "ZIP extra field"); !fields.at_end();) {
    const std::uint64_t tag = fields.number(2);
    const std::string_view body = fields.take(fields.number(2));
    if (tag == kZip64Tag) return {body, "ZIP64 field"};
  }
  return {"", "ZIP64 field"};
}

}  // namespace

ZipDirectory::ZipDirectory(const FileReader& file) : file_(file) {
  const Extent extent = find_directory(file);
  if (extent.bytes > kMaxDirectoryBytes) {
    fail<Fault>("its ZIP directory is over the limit of {} MiB", kMaxDirectoryBytes >> 20);
  }
  const std::string directory = file.read(extent.offset, extent.bytes);
  for (ByteCursor cursor(directory, "ZIP directory"); !cursor.at_end();) {
    ByteCursor record = open_record(cursor.take(46), kCentralHeader);
    record.take(4);  // versions
    const bool is_encrypted = (record.number(2) & 1) != 0;
    const bool is_compressed = record.number(2) != 0;
    record.take(8);  // time and checksum
    std::uint64_t stored_bytes = record.number(4);
    std::uint64_t bytes = record.number(4);
    const std::string_view name = cursor.take(record.number(2));
    ByteCursor wide = zip64_values(cursor.take(record.number(2)));
    cursor.take(record.number(2));  // comment
    record.take(8);                 // disk and attributes
    std::uint64_t header_offset = record.number(4);
    for (std::uint64_t* field : {&bytes, &stored_bytes, &header_offset}) {
      if (*field == kSeeZip64Field) *field = wide.number(8);
    }
    const bool is_stored = !is_encrypted && !is_compressed && stored_bytes == bytes;
    entries_.emplace(name, Entry{is_stored, bytes, header_offset});
  }
}

std::string ZipDirectory::folder_holding(std::string_view name) const {
  for (const auto& [path, entry] : entries_) {
    const std::size_t folder_length = path.find('/') + 1;
    if (path.substr(folder_length) == name) return path.substr(0, folder_length);
  }
  fail<Fault>("is a ZIP archive with no {} in it", name);
}

ZipDirectory::Extent ZipDirectory::locate(const std::string& entry) {
  const auto found = entries_.find(entry);
  if (found == entries_.end()) fail<Fault>("damaged: the ZIP entry {} is missing", excerpt(entry));
  Entry& place = found->second;
  if (!place.is_stored) {
    throw Fault(fmt::format("the ZIP entry {} is compressed or encrypted", excerpt(entry)),
                "use the file as torch.save wrote it, or convert it to safetensors");
  }
  if (place.data_offset == 0) {
    const std::string header = file_.read(place.header_offset, kLocalHeaderBytes);
    ByteCursor record = open_record(header, kLocalHeader);
    record.take(22);  // what the central directory says too
    const std::uint64_t name_bytes = record.number(2);
    place.data_offset = place.header_offset + kLocalHeaderBytes + name_bytes + record.number(2);
  }
  if (place.data_offset > file_.size() || place.bytes > file_.size() - place.data_offset) {
    fail<Fault>("damaged: the ZIP entry {} passes the end of the file", excerpt(entry));
  }
  return {place.data_offset, place.bytes};
}

}  // namespace outrider
