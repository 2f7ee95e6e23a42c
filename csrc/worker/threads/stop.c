/*
 * Stopping a worker whose code spins. A standing hook would halve its speed, and only its own
 * thread may safely set one while it runs. So it is interrupted, and the hook is set meanwhile.
 */
#include "threads.h"

bool stop_here(OsWork *work) {
  Worker *worker = (Worker *)work;
  mt_remote *remote = worker->remote;
  if (!worker->must_stop) return false;
  mt_terminate_in_handler(remote, NULL);
  return true;
}

/* A thread that is stuck in C would never give back the messages that channels lend to it. */
void stop_locked(Worker *worker) {
  worker->must_stop = true;
  if (worker->has_ended || worker->remote == NULL) return;
  ports_evict_locked(worker->remote, &worker->unsent);
  os_interrupt(worker->thread, &worker->work);
}
