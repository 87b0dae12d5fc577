#pragma once

#include <sys/types.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace outrider::ranks {

// The other ranks of this machine: further processes of this program. The kernel kills them when
// the thread that started them ends, and a terminal's signals reach only their parent.
class Children {
 public:
  Children() = default;
  Children(const Children&) = delete;
  Children& operator=(const Children&) = delete;
  ~Children() { end(0); }

  void start(int rank, std::string_view brief);
  // Throws an Error if one has ended.
  void require_alive();
  // Gives them this long to exit, and kills those that have not.
  void end(double seconds);

 private:
  struct Child {
    int rank;
    pid_t process;
  };
  std::vector<Child> children_;
};

// In a process that Children started, its brief; in any other, nothing.
std::optional<std::string> take_brief(std::span<const std::string> arguments);

}  // namespace outrider::ranks
