#include "ranks/rendezvous.h"

#include <poll.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <list>

#include "base/error.h"
#include "base/log.h"

namespace outrider::ranks {
namespace {

constexpr int kPollMilliseconds = 50;
constexpr double kSecondsBetweenNotices = 30;
constexpr std::size_t kMaxStrangers = 64;
constexpr std::uint32_t kMaxBodyBytes = 8 << 20;

// Both directions start with this. Builds that differ must still understand it, to say so.
struct Header {
  char magic[16] = "outrider ranks1";
  std::int32_t rank = 0;
  std::int32_t ranks = 0;
  std::int32_t nodes = 0;
  std::uint32_t refused = 0;  // then the body is the reason
  std::uint32_t body_bytes = 0;
};

std::string message(Header header, std::string_view body) {
  header.body_bytes = static_cast<std::uint32_t>(body.size());
  return std::string(reinterpret_cast<const char*>(&header), sizeof header).append(body);
}

// The one message that a connection brings.
struct Inbox {
  enum class State : std::uint8_t { kIncomplete, kComplete, kUseless };

  // Reads what has arrived. Anything but a rank's message is useless, as is a connection that has
  // closed before its message, or since the call that completed it.
  State read(const Socket& socket) {
    if (!socket.receive(bytes)) return State::kUseless;
    const Header expected;
    const std::size_t known = std::min(bytes.size(), sizeof expected.magic);
    if (std::memcmp(bytes.data(), expected.magic, known) != 0) return State::kUseless;
    if (bytes.size() < sizeof header) return State::kIncomplete;
    std::memcpy(&header, bytes.data(), sizeof header);
    if (header.body_bytes > kMaxBodyBytes || body().size() > header.body_bytes) {
      return State::kUseless;
    }
    return body().size() == header.body_bytes ? State::kComplete : State::kIncomplete;
  }

  std::string_view body() const { return std::string_view(bytes).substr(sizeof header); }

  std::string bytes;
  Header header;
};

struct Caller {
  Socket socket;
  Inbox inbox;
  bool is_rank = false;  // its message is complete
};

// Waits a moment for anything to happen, and takes in what has.
void attend(const Socket& listener, std::list<Caller>& callers) {
  std::vector<pollfd> waiting{{.fd = listener.descriptor(), .events = POLLIN}};
  for (const Caller& caller : callers) waiting.push_back({caller.socket.descriptor(), POLLIN});
  poll(waiting.data(), waiting.size(), kPollMilliseconds);

  if (Socket socket = listener.accept(); socket.is_open()) callers.push_back({std::move(socket)});
  for (auto caller = callers.begin(); caller != callers.end();) {
    const Inbox::State state = caller->inbox.read(caller->socket);
    caller->is_rank = state == Inbox::State::kComplete;
    caller = state == Inbox::State::kUseless ? callers.erase(caller) : std::next(caller);
  }
  if (std::ranges::count(callers, false, &Caller::is_rank) > kMaxStrangers) {
    callers.erase(std::ranges::find(callers, false, &Caller::is_rank));
  }
}

// Fills in the addresses of the ranks that have called. Returns why they cannot work together.
std::string seat(const std::list<Caller>& callers, int nodes, std::vector<std::string>& table) {
  const int ranks = static_cast<int>(table.size());
  for (const Caller& caller : callers) {
    if (!caller.is_rank) continue;
    const Header& header = caller.inbox.header;
    if (header.ranks != ranks || header.nodes != nodes) {
      return fmt::format(
          "the nodes differ: the first has --tensor-parallel-size {} and --nnodes {}, and another "
          "has {} and {}; give every node the same",
          ranks, nodes, header.ranks, header.nodes);
    }
    if (header.rank <= 0 || header.rank >= ranks || !table[header.rank].empty()) {
      return fmt::format("two nodes have --node-rank {}; give each its own",
                         header.rank / (ranks / nodes));
    }
    if (caller.inbox.body().size() != table.front().size()) {
      return "the nodes differ in their version of Gloo; run the same build on every node";
    }
    table[header.rank] = caller.inbox.body();
  }
  return "";
}

void answer(const std::list<Caller>& callers, const std::string& reply) {
  for (const Caller& caller : callers) {
    if (caller.is_rank) caller.socket.send(reply);
  }
}

}  // namespace

Rendezvous::Rendezvous(int rank, int ranks, Cluster cluster)
    : rank_(rank), ranks_(ranks), cluster_(std::move(cluster)) {
  if (rank > 0) return;
  if (cluster_.nodes == 1) {
    socket_ = Socket::listen(Cluster().master_address, 0);
  } else {
    socket_ = Socket::listen(cluster_.master_address, cluster_.master_port);
  }
  cluster_.master_address = socket_.local_address();
  cluster_.master_port = socket_.local_port();
}

void Rendezvous::go_on_waiting(const std::string& for_what) {
  if (check_) check_();
  if (waited_.seconds() > cluster_.startup_seconds) {
    fail(
        "timed out after {} s waiting for {}; start every node with the same --master-addr and "
        "--master-port and its own --node-rank, or raise --startup-timeout",
        cluster_.startup_seconds, for_what);
  }
  if (waited_.seconds() < next_notice_) return;
  next_notice_ = waited_.seconds() + kSecondsBetweenNotices;
  log::info("Waiting up to {:.0f} s for {}", cluster_.startup_seconds - waited_.seconds(),
            for_what);
}

void Rendezvous::dial() {
  std::string why;
  while (
      !(socket_ = Socket::connect(cluster_.master_address, cluster_.master_port, why)).is_open()) {
    go_on_waiting(fmt::format("node 0 at {} port {} ({})", cluster_.master_address,
                              cluster_.master_port, why));
    poll(nullptr, 0, 2 * kPollMilliseconds);
  }
}

std::string Rendezvous::find_local_address() {
  if (!socket_.is_open()) dial();
  // Node 0's further ranks were told its numeric address, but may call from another.
  return cluster_.node == 0 ? cluster_.master_address : socket_.local_address();
}

std::vector<std::string> Rendezvous::exchange(const std::string& addresses) {
  std::vector<std::string> table = rank_ == 0 ? gather(addresses) : report(addresses);
  socket_ = {};
  return table;
}

std::vector<std::string> Rendezvous::gather(const std::string& addresses) {
  std::list<Caller> callers;
  while (true) {
    attend(socket_, callers);
    std::vector<std::string> table(ranks_);
    table.front() = addresses;
    if (const std::string refusal = seat(callers, cluster_.nodes, table); !refusal.empty()) {
      answer(callers, message({.refused = 1}, refusal));
      fail("{}", refusal);
    }
    const auto absent = std::ranges::find(table, "") - table.begin();
    if (absent == ranks_) {
      std::string all;
      for (const std::string& each : table) all += each;
      answer(callers, message({}, all));
      return table;
    }
    // Debian and Ubuntu resolve a machine's own name to 127.0.1.1.
    const std::string& address = cluster_.master_address;
    const bool hidden = cluster_.nodes > 1 && (address.starts_with("127.") || address == "::1");
    go_on_waiting(fmt::format("node {} (rank {}) to call {} port {}{}",
                              absent / (ranks_ / cluster_.nodes), absent, address,
                              cluster_.master_port,
                              hidden ? ", which no other machine can reach (give --master-addr as "
                                       "the link's numeric address)"
                                     : ""));
  }
}

std::vector<std::string> Rendezvous::report(const std::string& addresses) {
  const std::string hello =
      message({.rank = rank_, .ranks = ranks_, .nodes = cluster_.nodes}, addresses);
  socket_.send(hello);
  Inbox inbox;
  for (Inbox::State state{}; (state = inbox.read(socket_)) != Inbox::State::kComplete;) {
    go_on_waiting(fmt::format("node 0 at {} port {} to answer, which it does once all have called",
                              cluster_.master_address, cluster_.master_port));
    if (state == Inbox::State::kUseless) {  // it may be starting again
      poll(nullptr, 0, 10 * kPollMilliseconds);
      dial();
      inbox = {};
      socket_.send(hello);
    }
    pollfd waiting{.fd = socket_.descriptor(), .events = POLLIN};
    poll(&waiting, 1, kPollMilliseconds);
  }
  if (inbox.header.refused != 0) fail("{}", inbox.body());
  if (inbox.body().size() != ranks_ * addresses.size()) fail("node 0 sent a damaged answer");
  std::vector<std::string> table;
  for (int rank = 0; rank < ranks_; ++rank) {
    table.emplace_back(inbox.body().substr(rank * addresses.size(), addresses.size()));
  }
  return table;
}

}  // namespace outrider::ranks
