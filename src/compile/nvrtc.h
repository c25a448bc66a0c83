/* nvrtc.h: NVRTC as a backend. It is loaded on first use, and runs behind the disk cache. */
#ifndef CUSH_COMPILE_NVRTC_H
#define CUSH_COMPILE_NVRTC_H

#include "compile/backend.h"

/* It cannot list the headers that it read, so a job whose flags name a folder or a file is not cached. */
extern const Backend nvrtc_backend;

#endif
