/* sections.h: the bytes of a module's .section directives, which hold its debug information. */
#ifndef CUSH_PTX_SECTIONS_H
#define CUSH_PTX_SECTIONS_H

#include "ptx/ptx.h"

/* In 64 bits of a section, a variable's name stands for its number plus 1, shifted left by this. */
enum { PTX_SECTION_VARIABLE_SHIFT = 40 };

/* Appends the bytes of a section such as ".debug_info". A label in any section stands for its offset
 * there, a section's name for 0, and a label in the code for 1, since 0 ends a list.
 * Returns false if the section is missing or cannot be read. */
bool ptx_section(const PtxModule *module, const char *name, Text *out);

#endif
