#include "system.h"

#include <time.h>

#define LONGEST_WAIT_MS 1e9

double system_clock(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

void system_wait(double ms) {
  int64_t ns = (int64_t)((ms < LONGEST_WAIT_MS ? ms : LONGEST_WAIT_MS) * 1e6) + 1;
  struct timespec span = {.tv_sec = (time_t)(ns / 1000000000), .tv_nsec = (long)(ns % 1000000000)};
  nanosleep(&span, NULL);
}
