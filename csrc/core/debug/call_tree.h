/*
 * What a profile holds: a tree with a branch for each stack that has been seen, and a timeline of
 * the latest samples. It knows nothing of Lua, since the states of several threads add to one.
 *
 * Each part has a limit, past which the weights stay right and only detail is lost. A sample that
 * leaves the timeline adds its time to its branch. A stack that the tree has no room for is cut.
 */
#ifndef MICROTASK_CALL_TREE_H
#define MICROTASK_CALL_TREE_H

#include "../system/compiler.h"

#define MAX_BRANCHES 50000
#define MAX_TREE_TEXT_BYTES ((size_t)2 << 20)
#define MAX_TREE_NAMES 1000 /* of work and of realms */

/* `lua/microtask/profile/cpuprofile.lua` has the words for these. */
typedef enum PlaceKind {
  PLACE_IDLE,
  PLACE_PROGRAM, /* none of the user's frames */
  PLACE_WORKER,
  PLACE_REALM,
  PLACE_NAME,
  PLACE_OTHER_NAMES,  /* past MAX_TREE_NAMES */
  PLACE_OTHER_STACKS, /* past the tree's other limits */
  PLACE_OUTER_FRAMES, /* of a stack that is too deep */
  PLACE_C_FUNCTION,
  PLACE_FUNCTION,
  PLACE_LINE /* at which the innermost function was */
} PlaceKind;

/* One level of a stack. */
typedef struct Place {
  PlaceKind kind;
  int line;           /* or for a Lua function, its first */
  const char *text;   /* a name, or a Lua function's chunk; or NULL */
  const char *called; /* what the caller knows a Lua function as, or NULL. It tells none apart */
} Place;

/* A branch is known by its index. The root's is 0. */
typedef struct Branch {
  Place place; /* its strings are the tree's own */
  int parent;
  int next;          /* in its bucket */
  double earlier_ms; /* of its samples that have left the timeline */
} Branch;

typedef struct TimelineEntry {
  int branch;
  int lane; /* tells threads apart */
  float ms;
} TimelineEntry;

typedef struct CallTree CallTree;

/* `limit` is on the timeline's entries. Returns NULL if memory has run out. */
INTERNAL CallTree *call_tree_new(int limit);
INTERNAL void call_tree_free(CallTree *tree);

/* Adds time to a stack of `count` places, which has the innermost first. */
INTERNAL void call_tree_add(CallTree *tree, const Place *stack, int count, int lane, double ms);

/* Each gives NULL past the last. A branch comes after its parent, and the oldest entry first. */
INTERNAL const Branch *call_tree_branch(const CallTree *tree, int index);
INTERNAL const TimelineEntry *call_tree_entry(const CallTree *tree, int index);

#endif
