/* The host and the port that a request names. */
#include <arpa/inet.h>
#include <ctype.h>

#include "../wire.h"

static bool is_ipv6_address(Span text) {
  char copy[INET6_ADDRSTRLEN] = {0};
  struct in6_addr address;
  if (text.size >= sizeof copy) return false;
  memcpy(copy, text.at, text.size);
  return inet_pton(AF_INET6, copy, &address) == 1;
}

static bool is_host_name(Span text) {
  for (size_t i = 0; i < text.size; i++) {
    if (text.at[i] != '%') continue;
    if (text.size - i < 3) return false;
    if (!isxdigit((unsigned char)text.at[i + 1]) || !isxdigit((unsigned char)text.at[i + 2]))
      return false;
  }
  return text.size > 0 && is_made_of(text, ".-_~%!$&'()*+,;=");
}

/* Whether it is empty, or a colon and then only digits. */
static bool is_port_suffix(Span text) {
  for (size_t i = 0; i < text.size; i++) {
    if (i == 0 ? text.at[i] != ':' : text.at[i] < '0' || text.at[i] > '9') return false;
  }
  return true;
}

bool is_authority(Span text) {
  if (text.size == 0 || text.at[0] != '[') {
    size_t size = count_before(text, ":");
    return is_host_name((Span){text.at, size}) && is_port_suffix(skip(text, size));
  }
  size_t size = count_before(text, "]");
  return size < text.size && is_ipv6_address((Span){text.at + 1, size - 1}) &&
         is_port_suffix(skip(text, size + 1));
}
