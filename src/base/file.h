/* file.h: whole files, read at once and replaced atomically. Failures leave errno set. */
#ifndef CUSH_FILE_H
#define CUSH_FILE_H

#include "base/text.h"

/* Appends the file's bytes to `out`. */
bool file_read(const char *path, Text *out);

/* Writes all of `bytes`, through short writes and signals. */
bool file_write_all(int descriptor, const void *bytes, size_t len);

/* A file being written beside the one that it will replace. A device or a pipe is written in
 * place, and a symbolic link keeps pointing where it did. */
typedef struct {
  int descriptor;
  char *path, *temporary_path;
} FileDraft;

bool file_draft(FileDraft *draft, const char *path);
/* Ends the draft: with `keep` it takes the file's place, else the old file stays. Returns whether
 * it was kept. */
bool file_finish(FileDraft *draft, bool keep);

/* Creates the folder and its parents, private to the user. */
bool file_make_folders(const char *path);

/* Returns "$variable/cush", or else "$HOME/fallback/cush", for the caller to free; NULL when the
 * user has no home. */
char *file_user_folder(const char *variable, const char *fallback);

#endif
