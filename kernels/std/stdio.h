// <stdio.h> for device code: empty, as the compiler has printf built in.
