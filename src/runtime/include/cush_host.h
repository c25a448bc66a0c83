/* Precedes all host code. The compiler checks its loads and stores, and these its calls. */
#ifndef __ASSEMBLER__
__asm__(
    ".set memcpy, __cushMemcpy\n"
    ".set memmove, __cushMemmove\n"
    ".set memset, __cushMemset");
#endif
