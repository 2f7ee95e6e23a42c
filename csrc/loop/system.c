#include "system.h"

#include <math.h>
#include <poll.h>
#include <signal.h>
#include <time.h>

#define LONGEST_WAIT_MS 1e9

double system_clock(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void sleep_exactly(double ms) {
  int64_t ns = (int64_t)(ms * 1e6) + 1;
  struct timespec span = {.tv_sec = (time_t)(ns / 1000000000), .tv_nsec = (long)(ns % 1000000000)};
  nanosleep(&span, NULL);
}

void system_wait(double ms, int descriptor) {
  ms = fmin(ms, LONGEST_WAIT_MS);
  if (descriptor < 0)
    sleep_exactly(ms);
  else
    poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, (int)ceil(ms));
}

bool system_hold_interrupts(bool is_held) {
  sigset_t interrupt;
  sigset_t before;
  sigemptyset(&interrupt);
  sigaddset(&interrupt, SIGINT);
  pthread_sigmask(is_held ? SIG_BLOCK : SIG_UNBLOCK, &interrupt, &before);
  return sigismember(&before, SIGINT) == 1;
}
