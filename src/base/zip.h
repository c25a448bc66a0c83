/* zip.h: reads the members of a zip archive in order, with libarchive, which is loaded on first use.
 *
 * Messages give the cause alone, without the file's name. */
#ifndef CUSH_ZIP_H
#define CUSH_ZIP_H

#include "base/input.h"

typedef struct Zip Zip;

/* Returns an archive that the caller owns, and that borrows `input`; or NULL. */
Zip *zip_open(const Input *input, Diag *diag);
/* Moves to the next member. Its name lasts until the next call, and is NULL after the last. */
bool zip_next(Zip *zip, const char **name, Diag *diag);
/* Unpacks that member into `member`, which the caller closes, after a failure too. */
bool zip_read(Zip *zip, Input *member, size_t most_bytes, Progress *progress, Diag *diag);
/* Accepts NULL. */
void zip_close(Zip *zip);

#endif
