// <assert.h> for device code: empty, as the compiler has assert built in.
