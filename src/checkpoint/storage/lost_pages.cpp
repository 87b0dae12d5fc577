// All that the handler calls is safe in a signal handler, and it allocates nothing.
#include "checkpoint/storage/lost_pages.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <climits>
#include <csignal>
#include <cstdint>
#include <string_view>

namespace outrider {
namespace {

using Line = std::array<char, PATH_MAX + 256>;

// Of "START-END r--p OFFSET DEVICE INODE PATH": the path, if this mapping holds the address.
std::string_view path_if_holds(std::string_view line, std::uintptr_t address) {
  const char* const end = line.data() + line.size();
  std::uintptr_t first = 0;
  std::uintptr_t last = 0;
  const char* dash = std::from_chars(line.data(), end, first, 16).ptr;
  if (dash == end) return {};
  const std::string_view rest(std::from_chars(dash + 1, end, last, 16).ptr, end);
  if (address < first || address >= last || !rest.starts_with(" r--p")) return {};
  return rest.substr(std::min(rest.find('/'), rest.size()));
}

// The read-only file that is mapped at the address, as a view of `line`; or nothing.
std::string_view file_mapped_at(std::uintptr_t address, Line& line) {
  const int maps = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
  std::string_view path;
  std::size_t length = 0;
  for (char c = 0; path.empty() && read(maps, &c, 1) == 1;) {
    if (c == '\n') {
      path = path_if_holds({line.data(), length}, address);
      length = 0;
    } else if (length < line.size()) {
      line[length++] = c;
    }
  }
  close(maps);
  return path;
}

void on_bus_error(int number, siginfo_t* info, void* /*context*/) {
  Line line;
  const std::string_view path =
      info->si_code == BUS_ADRERR
          ? file_mapped_at(reinterpret_cast<std::uintptr_t>(info->si_addr), line)
          : std::string_view();
  if (path.empty()) {
    std::signal(number, SIG_DFL);
    std::raise(number);
    return;
  }
  constexpr std::string_view kProblem =
      ": became shorter or unreadable while it was being loaded; wait for whatever is writing it, "
      "and run again\n";
  // One write, since several threads may meet the same fault.
  std::array<char, 2 * sizeof(Line)> message;
  char* end = message.data();
  for (const std::string_view part : {std::string_view("error: "), path, kProblem}) {
    end = std::ranges::copy(part, end).out;
  }
  [[maybe_unused]] const ssize_t written =
      write(STDERR_FILENO, message.data(), end - message.data());
  _exit(1);
}

}  // namespace

void explain_lost_pages() {
  struct sigaction action{};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGBUS, &action, nullptr);
}

}  // namespace outrider
