/*
 * Preloaded in front of the system's resolver. A name that begins with "hang" takes a minute, and
 * "is_A_B" has the addresses A and B. So has the ASCII form of "bücher.test". No other name exists.
 */
#define _GNU_SOURCE

#include <dlfcn.h>
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

#define HANG_MS 60000

typedef int (*Resolver)(const char *, const char *, const struct addrinfo *, struct addrinfo **);

int getaddrinfo(const char *name, const char *service, const struct addrinfo *req,
                struct addrinfo **pai) {
  Resolver real = NULL;
  *(void **)&real = dlsym(RTLD_NEXT, "getaddrinfo");
  if (req->ai_flags & AI_NUMERICHOST) return real(name, service, req, pai);
  if (strncmp(name, "hang", strlen("hang")) == 0) poll(NULL, 0, HANG_MS);
  if (strcmp(name, "xn--bcher-kva.test") == 0) name = "is_127.0.0.9";
  struct addrinfo numeric = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
  if (strncmp(name, "is_", strlen("is_")) != 0) return real(name, service, &numeric, pai);
  char copy[NI_MAXHOST];
  char *rest = NULL;
  (void)snprintf(copy, sizeof copy, "%s", name + strlen("is_"));
  for (char *item = strtok_r(copy, "_", &rest); item != NULL; item = strtok_r(NULL, "_", &rest)) {
    if (real(item, service, &numeric, pai) == 0) pai = &(*pai)->ai_next;
  }
  return 0;
}
