/* Reporting the rejections that nothing has handled, once their queue is empty. */
#ifndef MICROTASK_REPORTS_H
#define MICROTASK_REPORTS_H

#include "../promise/rejections.h"

/* [-0, +0, e] Makes one pass of reports, and says whether a listener ran. */
INTERNAL bool rejections_report(lua_State *L, Runtime *rt);

/* [-0, +0, -] How many are still unhandled and would be reported. */
INTERNAL lua_Integer rejections_count(lua_State *L, Runtime *rt);

/*
 * [-0, +0, m] Marks the current context. A rejection that is made in it, and that nothing handles
 * or listens for, is then a suppressed error and is not raised.
 */
INTERNAL void rejections_contain(lua_State *L, Runtime *rt);

#endif
