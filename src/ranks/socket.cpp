#include "ranks/socket.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <memory>

#include "base/error.h"

namespace outrider::ranks {
namespace {

constexpr int kFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr int kPatienceMilliseconds = 3000;

using Addresses = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

Addresses resolve(const std::string& host, int port, std::string& why) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found);
  if (error != 0) why = gai_strerror(error);
  return {found, freeaddrinfo};
}

using HostAndPort = std::pair<std::string, std::string>;  // numeric; empty if there are none

HostAndPort spell(const sockaddr* address, socklen_t size) {
  char host[NI_MAXHOST] = "";
  char port[NI_MAXSERV] = "";
  getnameinfo(address, size, host, sizeof host, port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
  return {host, port};
}

// `query` is getsockname or getpeername.
template <class Query>
HostAndPort end_of(int descriptor, Query query) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  return query(descriptor, address, &size) == 0 ? spell(address, size) : HostAndPort();
}

bool becomes_writable(int descriptor) {
  pollfd waiting{.fd = descriptor, .events = POLLOUT};
  return TEMP_FAILURE_RETRY(poll(&waiting, 1, kPatienceMilliseconds)) > 0;
}

// 0, or an errno.
int connect_to(int descriptor, const addrinfo& address) {
  if (::connect(descriptor, address.ai_addr, address.ai_addrlen) != 0 && errno != EINPROGRESS) {
    return errno;
  }
  if (!becomes_writable(descriptor)) return ETIMEDOUT;
  int error = 0;
  socklen_t size = sizeof error;
  getsockopt(descriptor, SOL_SOCKET, SO_ERROR, &error, &size);
  // TCP lets a socket that happens to get the wanted port connect to itself.
  const bool to_itself = end_of(descriptor, getsockname) == end_of(descriptor, getpeername);
  return error == 0 && to_itself ? ECONNREFUSED : error;
}

}  // namespace

Socket Socket::listen(const std::string& host, int port) {
  std::string why;
  const Addresses found = resolve(host, port, why);
  for (const addrinfo* address = found.get(); address != nullptr; address = address->ai_next) {
    Socket result(socket(address->ai_family, SOCK_STREAM | kFlags, 0));
    const int on = 1;
    if (setsockopt(result.descriptor_, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        bind(result.descriptor_, address->ai_addr, address->ai_addrlen) != 0 ||
        ::listen(result.descriptor_, SOMAXCONN) != 0) {
      why = std::strerror(errno);
    } else if (const std::string bound = result.local_address();
               bound == "0.0.0.0" || bound == "::") {
      why = "that means every interface";
    } else {
      return result;
    }
  }
  fail(
      "cannot listen on {} port {}: {}; --master-addr must be the first node's own address on the "
      "link between the nodes (a container needs the host's network), and --master-port free",
      host, port, why);
}

Socket Socket::connect(const std::string& host, int port, std::string& why) {
  const Addresses found = resolve(host, port, why);
  for (const addrinfo* address = found.get(); address != nullptr; address = address->ai_next) {
    Socket result(socket(address->ai_family, SOCK_STREAM | kFlags, 0));
    const int error = result.is_open() ? connect_to(result.descriptor_, *address) : errno;
    if (error == 0) return result;
    why = std::strerror(error);
  }
  return {};
}

Socket::~Socket() {
  if (is_open()) close(descriptor_);
}

std::string Socket::local_address() const { return end_of(descriptor_, getsockname).first; }

int Socket::local_port() const { return std::stoi(end_of(descriptor_, getsockname).second); }

Socket Socket::accept() const { return Socket(accept4(descriptor_, nullptr, nullptr, kFlags)); }

bool Socket::receive(std::string& bytes) const {
  char chunk[1 << 14];
  const ssize_t count = recv(descriptor_, chunk, sizeof chunk, 0);
  if (count > 0) bytes.append(chunk, count);
  return count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR));
}

void Socket::send(std::string_view bytes) const {
  while (!bytes.empty() && becomes_writable(descriptor_)) {
    const ssize_t count = ::send(descriptor_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count <= 0) return;
    bytes.remove_prefix(count);
  }
}

std::string interface_of(const std::string& address) {
  ifaddrs* all = nullptr;
  if (getifaddrs(&all) != 0) return "";
  std::string name;
  for (const ifaddrs* each = all; each != nullptr && name.empty(); each = each->ifa_next) {
    if (each->ifa_addr == nullptr) continue;
    const socklen_t size =
        each->ifa_addr->sa_family == AF_INET6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in);
    if (spell(each->ifa_addr, size).first == address) name = each->ifa_name;
  }
  freeifaddrs(all);
  return name;
}

}  // namespace outrider::ranks
