/* The four functions that a GPU's runtime supplies: printf, assert, malloc and free.
 *
 * Each argument of a call is a word and then its tag. */
#include <stdio.h>

#include "base/floats.h"
#include "ptx/printf.h"
#include "sim/access.h"

enum { MAX_STRING_BYTES = 1 << 24, MAX_WIDTH = 1 << 16, MAX_PRINTF_ARGUMENTS = 32 };

static const Site READ = {.kind = ACCESS_READ, .is_piece = true, .used_bytes = UINT32_MAX};

/* One lane's view of memory. */
typedef struct {
  Exec *x;
  const Op *op;
  unsigned lane;
} Caller;

static uint64_t argument(const Caller *c, int index) {
  return slot_get(c->x->banks, c->op->in[MIN(2 * index, PADDED_INS - 1)], c->lane);
}

static bool read_bytes(const Caller *c, uint64_t address, uint64_t tag, unsigned bytes,
                       uint64_t *out) {
  uint64_t tags[WARP_LANES];
  uint8_t values[WARP_LANES * sizeof *out];
  Pointers pointers = {.tags = tags};
  pointers.addresses[c->lane] = address;
  tags[c->lane] = tag;
  Access access;
  access_begin(&access, actor_of(c->x, c->op, 1u << c->lane), &READ, bytes, bytes);
  const bool ok = !access_read(c->x, &pointers, &access, values);
  *out = 0;
  memcpy(out, values + (size_t)c->lane * bytes, bytes);
  return ok;
}

/* A pointer among printf's arguments has been through memory, and lost its tag. */
static uint64_t string_tag(const Caller *c, uint64_t address) {
  const WatchedLaunch *launch = &c->x->run->watched;
  uint64_t tag = access_lookup(c->x, address), end = 0;
  for (size_t i = 0; i < launch->param_count; i++) {
    const SimArray *array = &launch->arrays[i];
    if (address - array->address < array->label.bytes && array->address + array->label.bytes > end)
      tag = TAG_ARRAY | i, end = array->address + array->label.bytes;
  }
  return tag;
}

static void read_string(const Caller *c, uint64_t address, size_t limit, Text *out) {
  const uint64_t tag = string_tag(c, address);
  text_put(out, "");
  for (uint64_t byte; out->len < limit && read_bytes(c, address + out->len, tag, 1, &byte) && byte;)
    text_add(out, &byte, 1);
}

static void print_conversion(const Caller *c, const PrintfConversion *conversion, uint64_t args,
                             Text *out) {
  uint64_t value, star;
  int width = conversion->width, precision = conversion->precision;
  if (conversion->width_offset >= 0 &&
      read_bytes(c, args + (uint64_t)conversion->width_offset, 0, 4, &star))
    width = (int)star;
  if (conversion->precision_offset >= 0 &&
      read_bytes(c, args + (uint64_t)conversion->precision_offset, 0, 4, &star))
    precision = (int)star;
  if (!read_bytes(c, args + (uint64_t)conversion->offset, 0, conversion->bytes, &value)) return;
  width = MAX(MIN(width, MAX_WIDTH), -MAX_WIDTH);
  const char letter = conversion->letter;
  const bool is_integer = strchr("diouxX", letter) != NULL;
  char format[32];
  snprintf(format, sizeof format, "%%%.*s*.*%s%c", (int)MIN(conversion->flags.len, 8),
           conversion->flags.text, is_integer ? "ll" : "", letter);
  Text string = {0};
  if (letter == 's' && value)
    read_string(c, value, precision < 0 ? MAX_STRING_BYTES : (size_t)precision, &string);
  precision = MIN(precision, letter == 's' ? MAX_STRING_BYTES : MAX_WIDTH);
  if (letter == 's')
    text_format(out, format, width, precision, value ? string.data : "(null)");
  else if (letter == 'c')
    text_format(out, format, width, -1, (int)value);
  else if (letter == 'p')
    text_format(out, format, width, -1,
                (void *)(uintptr_t)value); // NOLINT(performance-no-int-to-ptr)
  else if (!is_integer)
    text_format(out, format, width, precision, f64_of(value));
  else if (letter == 'd' || letter == 'i')
    text_format(out, format, width, precision,
                (long long)sign_extend(value, conversion->value_bits));
  else
    text_format(out, format, width, precision,
                (unsigned long long)low_bits(value, conversion->value_bits));
  free(string.data);
}

/* A GPU's printf knows only the sizes h, l and ll, has no %F, and takes 32 arguments. */
static void check_conversion(const Caller *c, const PrintfConversion *conversion, int arguments) {
  const Span size = conversion->size;
  const bool is_known = conversion->letter != 'F' && (!size.len || span_is(size, "h") ||
                                                      span_is(size, "l") || span_is(size, "ll"));
  if (is_known && arguments <= MAX_PRINTF_ARGUMENTS) return;
  char text[16];
  snprintf(text, sizeof text, "%%%.*s%c", (int)MIN(size.len, 8), size.text, conversion->letter);
  const Finding finding = {.cause = is_known ? CAUSE_ARGUMENTS : CAUSE_CONVERSION,
                           .text = is_known ? NULL : text};
  announce_mistake(c->x,
                   &(Mistake){actor_of(c->x, c->op, 1u << c->lane), finding, .is_refusal = true});
}

static void exec_printf(Exec *x, const Op *op, uint32_t mask) {
  EACH_LANE (lane, mask) {
    const Caller c = {x, op, lane};
    Text format = {0}, out = {0};
    read_string(&c, argument(&c, 0), MAX_STRING_BYTES, &format);
    PrintfScan scan = {.at = format.data};
    int count = 0, stars = 0;
    for (PrintfConversion conversion; printf_next(&scan, &conversion);) {
      text_add(&out, conversion.before.text, conversion.before.len);
      if (!conversion.letter) continue;
      print_conversion(&c, &conversion, argument(&c, 1), &out);
      stars += (conversion.width_offset >= 0) + (conversion.precision_offset >= 0);
      check_conversion(&c, &conversion, ++count + stars);
    }
    run_print(x, out.data, out.len);
    x->has_updated = true;
    slot_set(x->banks, op->out[0], lane, (uint64_t)count);
    free(format.data);
    free(out.data);
  }
}

static void exec_assert(Exec *x, const Op *op, uint32_t mask) {
  const Caller c = {x, op, first_lane(mask)};
  Text condition = {0};
  read_string(&c, argument(&c, 0), MAX_WIDTH, &condition);
  warp_fail(x, op, mask, (Finding){.cause = CAUSE_ASSERT, .text = condition.data});
  free(condition.data);
}

static void exec_malloc(Exec *x, const Op *op, uint32_t mask) {
  uint64_t sizes[WARP_LANES] = {0}, addresses[WARP_LANES];
  size_t count = 0;
  EACH_LANE (lane, mask) sizes[count++] = slot_get(x->banks, op->in[0], lane);
  uses_allocate(x, sizes, addresses, count);
  x->has_updated = true;
  count = 0;
  EACH_LANE (lane, mask) {
    const uint64_t address = addresses[count++];
    /* Who finds the heap full depends on the order of the blocks. */
    if (!address) run_want_order(x->run), x->run->has_found_heap_full = true;
    slot_set(x->banks, op->out[0], lane, address);
    slot_set(x->banks, op->out[1], lane, address ? TAG_REGION | address : 0);
  }
}

static void exec_free(Exec *x, const Op *op, uint32_t mask) {
  EACH_LANE (lane, mask) {
    const uint64_t address = slot_get(x->banks, op->in[0], lane);
    if (address && !uses_free(x, address))
      announce_mistake(
          x, &(Mistake){actor_of(x, op, 1u << lane), {.cause = CAUSE_FREE}, .is_refusal = true});
  }
}

Handler *library_handler(const char *name) {
  if (children_find_service(name) >= 0) return exec_service;
  if (!strcmp(name, "vprintf")) return exec_printf;
  if (!strcmp(name, "__assertfail")) return exec_assert;
  if (!strcmp(name, "malloc")) return exec_malloc;
  return strcmp(name, "free") ? NULL : exec_free;
}
