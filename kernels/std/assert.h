// <assert.h> for device code. The compiler has assert built in, but that cannot see a later NDEBUG.
#ifdef NDEBUG
#define CUSH_HAD_NDEBUG
#undef assert
#define assert(...) ((void)0)
#elif defined(CUSH_HAD_NDEBUG)
#undef assert
#define assert(...) \
  ((__VA_ARGS__) ? (void)0 : __assertfail(#__VA_ARGS__, __FILE__, __LINE__, __func__, 1))
#endif
