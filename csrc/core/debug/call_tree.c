#include "call_tree.h"

#include <stdlib.h>
#include <string.h>

#define TREE_BUCKETS 8192
#define MAX_TEXT_SIZE 1024
#define FIRST_TREE_CAPACITY 256

/* Equal strings are kept once, so their addresses can be compared. */
typedef struct TreeText {
  struct TreeText *next; /* in its bucket */
  bool is_name;          /* it counts in `name_count` */
  char bytes[];
} TreeText;

struct CallTree {
  Branch *branches;
  int branch_count, branch_capacity;
  TimelineEntry *entries; /* a ring, once it can grow no more */
  int entry_count, entry_capacity, entry_limit, oldest_entry;
  size_t text_bytes;
  int name_count;
  int branch_buckets[TREE_BUCKETS];
  TreeText *text_buckets[TREE_BUCKETS];
};

CallTree *call_tree_new(int limit) {
  CallTree *tree = calloc(1, sizeof *tree);
  if (tree != NULL) tree->branches = calloc(FIRST_TREE_CAPACITY, sizeof(Branch));
  if (tree == NULL || tree->branches == NULL) {
    free(tree);
    return NULL;
  }
  tree->branch_count = 1;
  tree->branch_capacity = FIRST_TREE_CAPACITY;
  tree->entry_limit = limit;
  return tree;
}

void call_tree_free(CallTree *tree) {
  if (tree == NULL) return;
  for (int bucket = 0; bucket < TREE_BUCKETS; bucket++) {
    for (TreeText *text = tree->text_buckets[bucket], *next; text != NULL; text = next) {
      next = text->next;
      free(text);
    }
  }
  free(tree->branches);
  free(tree->entries);
  free(tree);
}

/* Gives the tree's copy of a string, cut to MAX_TEXT_SIZE, or NULL if it has none and gets none. */
static TreeText *find_text(CallTree *tree, const char *bytes, bool may_add) {
  size_t size = 0;
  unsigned hash = 0;
  for (; size < MAX_TEXT_SIZE && bytes[size] != 0; size++)
    hash = hash * 31 + (unsigned char)bytes[size];
  TreeText **bucket = &tree->text_buckets[hash % TREE_BUCKETS];
  for (TreeText *text = *bucket; text != NULL; text = text->next) {
    if (strncmp(text->bytes, bytes, MAX_TEXT_SIZE) == 0) return text;
  }
  if (!may_add || tree->text_bytes >= MAX_TREE_TEXT_BYTES) return NULL;
  TreeText *text = calloc(1, sizeof *text + size + 1);
  if (text == NULL) return NULL;
  memcpy(text->bytes, bytes, size);
  text->next = *bucket;
  tree->text_bytes += sizeof *text + size + 1;
  return *bucket = text;
}

/* Gives the place with the tree's own copy of its text, or else the place that stands for it. */
static Place adopt_place(CallTree *tree, Place place) {
  if (place.text == NULL) return place;
  bool is_name = place.kind == PLACE_NAME || place.kind == PLACE_REALM;
  TreeText *text = find_text(tree, place.text, !is_name || tree->name_count < MAX_TREE_NAMES);
  if (text == NULL) return (Place){.kind = is_name ? PLACE_OTHER_NAMES : PLACE_OTHER_STACKS};
  if (is_name && !text->is_name) {
    text->is_name = true;
    tree->name_count++;
  }
  place.text = text->bytes;
  return place;
}

static int *bucket_of_branch(CallTree *tree, int parent, const Place *place) {
  size_t hash = (size_t)parent * 8191 + (size_t)place->line * 127 + (uintptr_t)place->text / 16;
  return &tree->branch_buckets[hash % TREE_BUCKETS];
}

/* Gives the index of a new branch, or 0 if memory has run out. */
static int add_branch(CallTree *tree, int parent, Place place, int *bucket) {
  if (tree->branch_count == tree->branch_capacity) {
    Branch *larger = realloc(tree->branches, 2 * (size_t)tree->branch_capacity * sizeof *larger);
    if (larger == NULL) return 0;
    tree->branches = larger;
    tree->branch_capacity *= 2;
  }
  place.called = NULL;
  tree->branches[tree->branch_count] = (Branch){.place = place, .parent = parent, .next = *bucket};
  return *bucket = tree->branch_count++;
}

/* A full tree still lets each branch have the child that ends a stack which was cut. */
static int find_branch(CallTree *tree, int parent, Place place) {
  int *bucket = bucket_of_branch(tree, parent, &place);
  for (int index = *bucket; index != 0; index = tree->branches[index].next) {
    const Place *known = &tree->branches[index].place;
    if (tree->branches[index].parent == parent && known->kind == place.kind &&
        known->line == place.line && known->text == place.text)
      return index;
  }
  bool is_always_kept = place.kind == PLACE_OTHER_STACKS || place.kind == PLACE_IDLE;
  if (tree->branch_count >= MAX_BRANCHES && !is_always_kept) return 0;
  return add_branch(tree, parent, place, bucket);
}

static void note_called(CallTree *tree, int branch, const char *called) {
  Place *known = &tree->branches[branch].place;
  if (called == NULL || known->called != NULL) return;
  const TreeText *text = find_text(tree, called, true);
  if (text != NULL) known->called = text->bytes;
}

static int find_stack(CallTree *tree, const Place *stack, int count) {
  int branch = 0;
  while (count-- > 0 && tree->branches[branch].place.kind != PLACE_OTHER_STACKS) {
    Place place = adopt_place(tree, stack[count]);
    int child = find_branch(tree, branch, place);
    if (child == 0 && place.kind != PLACE_LINE)
      child = find_branch(tree, branch, (Place){.kind = PLACE_OTHER_STACKS});
    else if (child != 0)
      note_called(tree, child, place.called);
    if (child == 0) break;
    branch = child;
  }
  return branch;
}

/* A ring that has gone round keeps its size. */
static void grow_timeline(CallTree *tree) {
  if (tree->entry_capacity == tree->entry_limit || tree->oldest_entry != 0) return;
  size_t capacity = 2 * (size_t)tree->entry_capacity + FIRST_TREE_CAPACITY;
  if (capacity > (size_t)tree->entry_limit) capacity = (size_t)tree->entry_limit;
  TimelineEntry *larger = realloc(tree->entries, capacity * sizeof *larger);
  if (larger == NULL) return;
  tree->entries = larger;
  tree->entry_capacity = (int)capacity;
}

void call_tree_add(CallTree *tree, const Place *stack, int count, int lane, double ms) {
  TimelineEntry entry = {find_stack(tree, stack, count), lane, (float)ms};
  if (tree->entry_count == tree->entry_capacity) grow_timeline(tree);
  if (tree->entry_count < tree->entry_capacity) {
    tree->entries[tree->entry_count++] = entry;
  } else if (tree->entry_count > 0) {
    TimelineEntry *oldest = &tree->entries[tree->oldest_entry];
    tree->branches[oldest->branch].earlier_ms += oldest->ms;
    *oldest = entry;
    tree->oldest_entry = (tree->oldest_entry + 1) % tree->entry_count;
  }
}

const Branch *call_tree_branch(const CallTree *tree, int index) {
  return index < tree->branch_count ? &tree->branches[index] : NULL;
}

const TimelineEntry *call_tree_entry(const CallTree *tree, int index) {
  if (index >= tree->entry_count) return NULL;
  return &tree->entries[((size_t)tree->oldest_entry + (size_t)index) % (size_t)tree->entry_count];
}
