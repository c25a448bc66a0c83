/* text.h: borrowed spans of text, and strings that grow. */
#ifndef CUSH_TEXT_H
#define CUSH_TEXT_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
  const char *text;
  size_t len;
} Span;

/* The two arguments of a "%.*s" conversion. */
#define SPAN_ARGS(span) (int)(span).len, (span).text

Span span_of(const char *text);
bool span_is(Span span, const char *text);
bool span_equal(Span a, Span b);
bool span_starts(Span span, const char *prefix);
/* Quick and well mixed, but no defence against an adversary. */
uint64_t span_hash(Span span);

/* A zeroed Text is empty. `data` is zero-terminated once anything was added; release it with
 * free(). */
typedef struct {
  char *data;
  size_t len, capacity;
} Text;

/* Makes room for `len` more bytes. Unlike the rest, it fails when the system has none. */
bool text_reserve(Text *text, size_t len);
void text_add(Text *text, const void *bytes, size_t len);
void text_put(Text *text, const char *string);
__attribute__((format(printf, 2, 3))) void text_format(Text *text, const char *format, ...);
__attribute__((format(printf, 2, 0))) void text_vformat(Text *text, const char *format,
                                                        va_list args);
Span text_span(const Text *text);

/* Returns a new string that the caller frees. */
__attribute__((format(printf, 1, 2))) char *text_printf(const char *format, ...);

#endif
