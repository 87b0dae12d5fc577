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
  int descriptor() const { return descriptor_.get(); }

 private:
  std::string read_within(std::uint64_t offset, std::uint64_t count) const override;

  Descriptor descriptor_;
  std::uint64_t size_ = 0;
};

// A whole file, mapped read-only.
class MappedFile {
 public:
  explicit MappedFile(const LocalFile& file);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return bytes_; }

  // Hints about any part of any MappedFile. Released pages can still be read.
  static void prefetch(std::span<const std::byte> part);
  static void release(std::span<const std::byte> part);

 private:
  std::span<const std::byte> bytes_;
};

// Follows links, so it is false for one that leads nowhere.
bool is_regular_file(const std::string& path);

// The unsigned number that up to eight bytes spell, lowest first.
std::uint64_t little_endian(std::string_view bytes);

}  // namespace outrider
