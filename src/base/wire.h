#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace outrider {

// Carries values between processes of one build. The same calls write them at one end and
// overwrite them at the other, so the two ends cannot disagree about a format.
//
// A struct that is not plain bytes needs a `void transfer(Wire&, T&)` in its own namespace.
class Wire {
 public:
  virtual ~Wire() = default;

  template <class... T>
  void operator()(T&... values) {
    (carry(values), ...);
  }

 private:
  virtual void carry_bytes(void* data, std::size_t count) = 0;

  template <class T>
  void carry(T& value) {
    static_assert(!std::is_pointer_v<T>);
    if constexpr (std::is_trivially_copyable_v<T>) {
      carry_bytes(&value, sizeof value);
    } else {
      transfer(*this, value);
    }
  }

  template <class First, class Second>
  void carry(std::pair<First, Second>& pair) {
    (*this)(pair.first, pair.second);
  }

  template <class T>
  void carry(std::optional<T>& value) {
    bool present = value.has_value();
    carry(present);
    if (!present) return value.reset();
    carry(value ? *value : value.emplace());
  }

  void carry(std::string& text) { carry_list(text); }

  template <class T>
  void carry(std::vector<T>& values) {
    carry_list(values);
  }

  template <class List>
  void carry_list(List& list) {
    std::uint64_t size = list.size();
    carry(size);
    list.resize(size);
    if constexpr (std::is_trivially_copyable_v<typename List::value_type>) {
      if (size > 0) carry_bytes(list.data(), size * sizeof list[0]);
    } else {
      for (auto& value : list) carry(value);
    }
  }
};

class WireWriter final : public Wire {
 public:
  std::string bytes;

 private:
  void carry_bytes(void* data, std::size_t count) override;
};

// Throws an Error if the bytes end early.
class WireReader final : public Wire {
 public:
  explicit WireReader(std::string_view bytes) : rest_(bytes) {}

 private:
  void carry_bytes(void* data, std::size_t count) override;

  std::string_view rest_;
};

}  // namespace outrider
