// <time.h> for device code: empty, as the compiler has clock built in.
