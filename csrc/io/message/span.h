/* Looking at the text of an HTTP message without copying it. The HTTP rock includes this too. */
#ifndef MICROTASK_SPAN_H
#define MICROTASK_SPAN_H

#include <lauxlib.h>
#include <lua.h>
#include <stdbool.h>
#include <string.h>

/* Bytes that something else owns. */
typedef struct Span {
  const char *at;
  size_t size;
} Span;

#define LITERAL(text) ((Span){text, sizeof(text) - 1})

/* Unlike `tolower`, it does not depend on the locale. */
static inline char to_lower(char byte) {
  return (char)(byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte);
}

/* Whether the text is that word, in any case. The word is in lower case. */
static inline bool is_word(Span text, const char *word) {
  if (text.size != strlen(word)) return false;
  for (size_t i = 0; i < text.size; i++) {
    if (to_lower(text.at[i]) != word[i]) return false;
  }
  return true;
}

/* Whether it holds only ASCII letters, digits and those marks, of which the commonest come first.
 */
static inline bool is_made_of(Span text, const char *marks) {
  for (size_t i = 0; i < text.size; i++) {
    unsigned char byte = (unsigned char)text.at[i];
    if ((unsigned char)((byte | ' ') - 'a') < 26 || (unsigned char)(byte - '0') < 10) continue;
    const char *mark = marks;
    while (*mark != '\0' && *mark != (char)byte) mark++;
    if (*mark == '\0') return false;
  }
  return true;
}

/* How many bytes come before the first of those marks. */
static inline size_t count_before(Span text, const char *marks) {
  for (size_t count = 0; count < text.size; count++) {
    for (const char *mark = marks; *mark != '\0'; mark++) {
      if (text.at[count] == *mark) return count;
    }
  }
  return text.size;
}

static inline Span skip(Span text, size_t count) {
  count = count < text.size ? count : text.size;
  return (Span){text.at + count, text.size - count};
}

/* Cuts the first item off a list with commas. It may be empty. */
static inline Span take_item(Span *list) {
  Span item = {list->at, count_before(*list, ", \t")};
  *list = skip(*list, item.size + 1);
  return item;
}

static inline bool lists_word(Span list, const char *word) {
  while (list.size > 0) {
    if (is_word(take_item(&list), word)) return true;
  }
  return false;
}

static inline Span trim_end(Span text) {
  while (text.size > 0 && (text.at[text.size - 1] == ' ' || text.at[text.size - 1] == '\t'))
    text.size--;
  return text;
}

static inline Span trim(Span text) {
  while (text.size > 0 && (*text.at == ' ' || *text.at == '\t')) text = skip(text, 1);
  return trim_end(text);
}

static inline Span check_span(lua_State *L, int argument) {
  Span text = {0};
  text.at = luaL_checklstring(L, argument, &text.size);
  return text;
}

#endif
