#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace outrider {

// Random access to a file on this machine or on a server. Failures throw a Fault.
class FileReader {
 public:
  virtual ~FileReader() = default;
  virtual std::uint64_t size() const = 0;

  // Exactly `count` bytes. A range that passes the end is a Fault, and allocates nothing.
  std::string read(std::uint64_t offset, std::uint64_t count) const;

 private:
  virtual std::string read_within(std::uint64_t offset, std::uint64_t count) const = 0;
};

// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  int get() const { return number_; }

 private:
  int number_;
};

class LocalFile final : public FileReader {
 public:
  explicit LocalFile(const std::string& path);
  std::uint64_t size() const override { return size_; }
  const std::string& path() const { return path_; }
  int descriptor() const { return descriptor_.get(); }

 private:
  std::string read_within(std::uint64_t offset, std::uint64_t count) const override;

  std::string path_;
  Descriptor descriptor_;
  std::uint64_t size_ = 0;
};

// A whole file, mapped read-only. Reading a part that it has lost since ends the process, with an
// error that names it.
class MappedFile {
 public:
  explicit MappedFile(const LocalFile& file);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return bytes_; }
  // Whether it has been written to since it was mapped. Putting another in its place is no change.
  bool has_changed() const;

  // Hints about any part of any MappedFile. Released pages can still be read.
  static void prefetch(std::span<const std::byte> part);
  static void release(std::span<const std::byte> part);

 private:
  std::span<const std::byte> bytes_;
  std::string path_;
  std::uint64_t inode_ = 0;
  std::int64_t written_at_ = 0;  // nanoseconds
};

// Follows links, so it is false for one that leads nowhere.
bool is_regular_file(const std::string& path);

// The unsigned number that up to eight bytes spell, lowest first.
std::uint64_t little_endian(std::string_view bytes);

}  // namespace outrider
