/* Programmatic dependent launch. A kernel that is launched with `starts_early` may begin while the
 * one before it still runs. Until AWAIT_EARLIER() it may read only what no kernel writes. */
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
#define LET_NEXT_START() asm volatile("griddepcontrol.launch_dependents;")
#define AWAIT_EARLIER() asm volatile("griddepcontrol.wait;" ::: "memory")
#else
#define LET_NEXT_START()
#define AWAIT_EARLIER()
#endif
