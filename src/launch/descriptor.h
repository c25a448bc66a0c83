/* descriptor.h: a texture, a surface or a tensor map over a buffer, as a kernel's argument.
 *
 * The simulator and a GPU each need one in a form of their own, and one launch may go to either. */
#ifndef CUSH_LAUNCH_DESCRIPTOR_H
#define CUSH_LAUNCH_DESCRIPTOR_H

#include "launch/arguments.h"

/* Its maker fills in the first part, and keeps the view's memory alive. */
typedef struct {
  View view;
  bool is_map;
  TensorMap map;
  Texture texture;

  /* Made on first use. Those for tex1Dfetch come second. */
  Memory *records[2];
  DeviceTexture *natives[2];
} Descriptor;

/* "texture", "surface" or "tensor map". */
const char *descriptor_noun(const Descriptor *descriptor);
/* Fails, saying why, for one that an H100 refuses. */
bool descriptor_check(const Descriptor *descriptor, Diag *diag);
/* Frees what has been made of it. It may be called again. */
void descriptor_release(Descriptor *descriptor);

/* Sets a parameter that takes it by value. A texture then holds the buffer's present values. */
bool descriptor_pass(Descriptor *descriptor, Arguments *arguments, int index, bool simulates,
                     Diag *diag);
/* Writes a tensor map's TENSOR_MAP_BYTES. */
bool descriptor_encode(const Descriptor *descriptor, bool simulates, void *out, Diag *diag);
/* After a launch that was no rehearsal: makes the buffer hold what the kernel wrote. */
bool descriptor_settle(Descriptor *descriptor, bool simulates, Diag *diag);

#endif
