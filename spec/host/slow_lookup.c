/* Preloaded in the place of the system's resolver: each look-up takes a while, and finds nothing.
 */
#define _POSIX_C_SOURCE 200809L

#include <netdb.h>
#include <poll.h>
#include <stddef.h>

#define LOOKUP_MS 200

int getaddrinfo(const char *name, const char *service, const struct addrinfo *req,
                struct addrinfo **pai) {
  (void)name, (void)service, (void)pai;
  if (req == NULL || !(req->ai_flags & AI_NUMERICHOST)) poll(NULL, 0, LOOKUP_MS);
  return EAI_NONAME;
}

/* As a host would, the process lives on after its state has closed. */
__attribute__((destructor)) static void outlive_lookups(void) {
  poll(NULL, 0, 2 * LOOKUP_MS);
}
