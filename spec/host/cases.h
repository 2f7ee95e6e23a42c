/* The `main` of a program of cases. With a case's name it runs that, and with none it lists them.
 */
#ifndef CASES_H
#define CASES_H

#include "host.h"

typedef struct Case {
  const char *name;
  void (*run)(lua_State *L);
} Case;

#define CASE(function)                                                                             \
  { #function, function }

static inline int run_cases(const Case *cases, int argc, char **argv) {
  for (; cases->name != NULL; cases++) {
    if (argc < 2) puts(cases->name);
    if (argc < 2 || strcmp(argv[1], cases->name) != 0) continue;
    lua_State *L = open_state();
    cases->run(L);
    lua_close(L);
    return EXIT_SUCCESS;
  }
  return argc < 2 ? EXIT_SUCCESS : EXIT_FAILURE;
}

#endif
