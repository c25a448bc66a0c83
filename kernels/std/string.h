// <string.h> for device code: empty, as the compiler has memcpy and memset built in.
