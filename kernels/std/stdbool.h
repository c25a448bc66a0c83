// <stdbool.h> for device code: empty, as the compiler has bool built in.
