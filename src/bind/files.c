/* Files: moving their bytes to and from buffers. lua/types/files.lua describes each function. */
#include <string.h>
#include <unistd.h>

#include "base/decode.h"
#include "base/file.h"
#include "base/interrupt.h"
#include "base/room.h"
#include "base/zip.h"
#include "bind/bind.h"

#define READER_TYPE "cush.reader"

/* One read or write, and what to say of it. */
typedef struct {
  const char *operation;
  Progress progress;
  Diag diag;
} Transfer;

static void start(Transfer *transfer, const char *operation, const char *name, const char *verb,
                  size_t total_bytes) {
  *transfer = (Transfer){
      .operation = operation,
      .progress = {
          .show = bind_show_progress, .name = name, .verb = verb, .total_bytes = total_bytes}};
  progress_add(&transfer->progress, 0, &transfer->diag);
}

static void finish(lua_State *L, Transfer *transfer, bool ok, const char *doing) {
  progress_end(&transfer->progress);
  if (ok) return;
  if (interrupt_pending()) {
    interrupt_set(false);
    bind_fail(L, "%s: interrupted", transfer->operation);
  }
  bind_fail(L, "%s: cannot %s %.1000s: %s", transfer->operation, doing, transfer->progress.name,
            transfer->diag.message);
}

/* Its user values keep the strings. */
typedef struct {
  Input input;
  Zip *zip; /* once it is read as one */
  const char *name, *operation;
} Reader;

/* Serves as both __close and __gc, so it may run twice. */
static int reader_release(lua_State *L) {
  Reader *reader = luaL_checkudata(L, 1, READER_TYPE);
  zip_close(reader->zip);
  reader->zip = NULL;
  input_close(&reader->input);
  return 0;
}

/* What a pipe gives is held on the host, and then again on the device. */
static size_t most_held_bytes(lua_State *L) {
  return MIN(bind_context(L)->device->info.total_bytes, room_measure().total_bytes) / 2;
}

/* Its name and its operation are arguments 2 and 3. */
static Reader *push_reader(lua_State *L) {
  Reader *reader = lua_newuserdatauv(L, sizeof *reader, 2);
  *reader = (Reader){.name = luaL_checkstring(L, 2), .operation = luaL_checkstring(L, 3)};
  luaL_setmetatable(L, READER_TYPE);
  for (int i = 1; i <= 2; i++) {
    lua_pushvalue(L, 1 + i);
    lua_setiuservalue(L, -2, i);
  }
  return reader;
}

/* core.open(path, name, operation) -> reader, bytes */
static int core_open(lua_State *L) {
  const char *path = luaL_checkstring(L, 1);
  const size_t most_bytes = most_held_bytes(L);
  Reader *reader = push_reader(L);
  Transfer transfer;
  start(&transfer, reader->operation, reader->name, "read", 0);
  const bool is_open = input_open(&reader->input, path, &transfer.diag);
  const bool ok =
      is_open && input_measure(&reader->input, most_bytes, &transfer.progress, &transfer.diag);
  if (!ok) input_close(&reader->input);
  finish(L, &transfer, ok, is_open ? "read" : "open");
  lua_pushinteger(L, (lua_Integer)reader->input.bytes);
  return 2;
}

static Reader *check_open(lua_State *L) {
  Reader *reader = luaL_checkudata(L, 1, READER_TYPE);
  luaL_argcheck(L, reader->input.file || reader->input.held, 1, "the file is closed");
  return reader;
}

/* core.next_member(reader) -> name, or nil after the last */
static int core_next_member(lua_State *L) {
  Reader *reader = check_open(L);
  Transfer transfer;
  start(&transfer, reader->operation, reader->name, "read", 0);
  const char *name = NULL;
  finish(L, &transfer,
         (reader->zip || (reader->zip = zip_open(&reader->input, &transfer.diag))) &&
             zip_next(reader->zip, &name, &transfer.diag),
         "read");
  lua_pushstring(L, name);
  return 1;
}

/* core.open_member(reader, name, operation) -> reader, bytes */
static int core_open_member(lua_State *L) {
  Zip *zip = check_open(L)->zip;
  luaL_argcheck(L, zip, 1, "no member is next");
  const size_t most_bytes = most_held_bytes(L);
  Reader *reader = push_reader(L);
  Transfer transfer;
  start(&transfer, reader->operation, reader->name, "read", 0);
  const bool ok = zip_read(zip, &reader->input, most_bytes, &transfer.progress, &transfer.diag);
  if (!ok) input_close(&reader->input);
  finish(L, &transfer, ok, "read");
  lua_pushinteger(L, (lua_Integer)reader->input.bytes);
  return 2;
}

/* A read from the reader at index 1, from the offset at index 2, and into a buffer if it has one. */
typedef struct {
  Transfer transfer;
  const Input *input;
  size_t offset_bytes, left_bytes;
  const View *view;
  size_t made_bytes;
} Reading;

static void start_reading(lua_State *L, Reading *reading, const Buffer *into) {
  const Reader *reader = check_open(L);
  const size_t offset_bytes = (size_t)luaL_checkinteger(L, 2);
  luaL_argcheck(L, offset_bytes <= reader->input.bytes, 2, "past the end");
  *reading = (Reading){.input = &reader->input,
                       .offset_bytes = offset_bytes,
                       .left_bytes = reader->input.bytes - offset_bytes,
                       .view = into ? &into->view : NULL};
  if (into && into->count) into->view.memory->is_fresh = false;
  start(&reading->transfer, reader->operation, reader->name, "read", reading->left_bytes);
}

static bool read_bytes(void *context, void *to, size_t offset_bytes, size_t bytes, Diag *diag) {
  Reading *reading = context;
  return input_read(reading->input, to, reading->offset_bytes + offset_bytes, bytes,
                    &reading->transfer.progress, diag);
}

/* A device may cut an upload inside an element. Such a one is read whole, and a part of it kept. */
static bool read_swapped(void *context, void *to, size_t offset_bytes, size_t bytes, Diag *diag) {
  const size_t size = dtype_bytes(((const Reading *)context)->view->dtype);
  for (size_t done = 0, len; done < bytes; done += len) {
    const size_t skip = (offset_bytes + done) % size;
    const bool is_cut = skip || bytes - done < size;
    char element[sizeof(uint64_t)], *whole = is_cut ? element : (char *)to + done;
    const size_t whole_bytes = is_cut ? size : (bytes - done) / size * size;
    if (!read_bytes(context, whole, offset_bytes + done - skip, whole_bytes, diag)) return false;
    decode_swap(whole, whole_bytes, size);
    len = MIN(whole_bytes - skip, bytes - done);
    if (is_cut) memcpy((char *)to + done, element + skip, len);
  }
  return true;
}

/* core.peek(reader, offset, count) -> bytes */
static int core_peek(lua_State *L) {
  const size_t count = (size_t)luaL_checkinteger(L, 3);
  Reading reading;
  start_reading(L, &reading, NULL);
  const size_t len = MIN(count, reading.left_bytes);
  void *bytes = bind_push_scratch(L, len);
  finish(L, &reading.transfer, read_bytes(&reading, bytes, 0, len, &reading.transfer.diag), "read");
  lua_pushlstring(L, bytes, len);
  return 1;
}

/* core.load(reader, offset, buffer, is_big_endian) */
static int core_load(lua_State *L) {
  Reading reading;
  start_reading(L, &reading, bind_check_buffer(L, 3));
  const View *view = reading.view;
  luaL_argcheck(L, view->bytes <= reading.left_bytes, 3, "larger than the file");
  reading.transfer.progress.total_bytes = view->bytes;
  Device *device = view->memory->device;
  const ByteSource source = {lua_toboolean(L, 4) ? read_swapped : read_bytes, &reading};
  finish(L, &reading.transfer,
         !view->bytes || device->ops->upload(device, view->address, source, view->bytes,
                                             &reading.transfer.diag),
         "read");
  return 0;
}

static bool put_decoded(void *context, const void *bytes, size_t len, Diag *diag) {
  Reading *reading = context;
  const View *view = reading->view;
  const size_t at = reading->made_bytes;
  reading->made_bytes += len;
  if (!view) return true;
  if (reading->made_bytes > view->bytes)
    return diag_fail(diag, 0, "it changed while it was being read");
  Device *device = view->memory->device;
  return device->ops->write(device, view->address + at, bytes, len, diag);
}

static Decoding decoding_of(Reading *reading) {
  return (Decoding){reading->input, reading->offset_bytes, &reading->transfer.progress, put_decoded,
                    reading};
}

/* core.utf16(bytes) -> text, or nil and the reason */
static int core_utf16(lua_State *L) {
  Span bytes;
  bytes.text = luaL_checklstring(L, 1, &bytes.len);
  Text *text = bind_push_text(L);
  if (!decode_utf16(bytes, text)) return luaL_fileresult(L, false, NULL);
  lua_pushlstring(L, text->data, text->len);
  return 1;
}

/* core.load_samples(reader, offset, buffer, greatest) */
static int core_load_samples(lua_State *L) {
  const uint16_t greatest = (uint16_t)luaL_checkinteger(L, 4);
  const Buffer *buffer = bind_check_buffer(L, 3);
  Reading reading;
  start_reading(L, &reading, buffer);
  const Decoding decoding = decoding_of(&reading);
  finish(L, &reading.transfer,
         decode_samples(&decoding, (size_t)buffer->count, greatest, &reading.transfer.diag),
         "read");
  return 0;
}

enum { WRITE_PIECE_BYTES = 4 << 20, SYNC_EVERY_BYTES = 64 * WRITE_PIECE_BYTES };

/* Syncing on the way keeps the last wait short, since Ctrl-C cannot end one. */
static bool write_view(const FileDraft *draft, const View *view, bool is_big_endian, void *piece,
                       Transfer *transfer) {
  Device *device = view->memory->device;
  for (size_t done = 0; done < view->bytes;) {
    const size_t len = MIN(view->bytes - done, WRITE_PIECE_BYTES);
    if (!device->ops->read(device, piece, view->address + done, len, &transfer->diag)) return false;
    if (is_big_endian) decode_swap(piece, len, dtype_bytes(view->dtype));
    done += len;
    if (!file_write_all(draft->descriptor, piece, len) ||
        (done % SYNC_EVERY_BYTES == 0 && !file_sync(draft)))
      return file_fail(&transfer->diag);
    if (!progress_add(&transfer->progress, len, &transfer->diag)) return false;
  }
  return true;
}

/* core.save(path, name, operation, header, buffer, is_big_endian). No Lua runs while the draft is
 * open, so no error can jump past its end. */
static int core_save(lua_State *L) {
  Span header;
  const char *path = luaL_checkstring(L, 1), *name = luaL_checkstring(L, 2);
  const char *operation = luaL_checkstring(L, 3);
  header.text = luaL_checklstring(L, 4, &header.len);
  const bool is_big_endian = lua_toboolean(L, 6);
  void *piece = bind_push_scratch(L, MIN(bind_check_buffer(L, 5)->view.bytes, WRITE_PIECE_BYTES));
  const View *view = &bind_check_buffer(L, 5)->view;

  Transfer transfer;
  FileDraft draft;
  Diag *diag = &transfer.diag;
  start(&transfer, operation, name, "written", view->bytes);
  bool ok = file_draft(&draft, path) && file_write_all(draft.descriptor, header.text, header.len);
  if (!ok) file_fail(diag);
  if (isatty(draft.descriptor)) transfer.progress.show = NULL;
  ok = ok && write_view(&draft, view, is_big_endian, piece, &transfer) &&
       (file_sync(&draft) || file_fail(diag)) && progress_add(&transfer.progress, 0, diag);
  if (!file_finish(&draft, ok) && ok) ok = file_fail(diag);
  finish(L, &transfer, ok, "write");
  return 0;
}

void bind_files(lua_State *L) {
  static const luaL_Reg META[] = {
      {"__close", reader_release}, {"__gc", reader_release}, {NULL, NULL}};
  static const luaL_Reg FUNCTIONS[] = {{"open", core_open},
                                       {"peek", core_peek},
                                       {"load", core_load},
                                       {"utf16", core_utf16},
                                       {"next_member", core_next_member},
                                       {"open_member", core_open_member},
                                       {"load_samples", core_load_samples},
                                       {"save", core_save},
                                       {NULL, NULL}};
  luaL_setfuncs(L, FUNCTIONS, 0);
  bind_class(L, READER_TYPE, "Reader", META);
}
