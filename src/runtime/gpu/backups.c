/* For -i: the memory that a launch may reach, as it was before it. The copies stay on the GPU unless the
 * launch has a finding. */
#include "runtime/gpu/calling.h"
#include "runtime/gpu/state.h"
#include "runtime/snapshot.h"

static struct {
  VEC(Allocation *) reached;
  char *room;
  size_t room_bytes;
  bool is_taken;
} state;

static void reach(Allocation *allocation) {
  VEC_EACH (known, state.reached)
    if (allocation && (*known)->address == allocation->address) return;
  if (allocation && allocation->is_live) VEC_PUSH(state.reached, allocation);
}

bool backups_are_taken(void) { return state.is_taken; }

bool backups_take(const Tagged *tagged, cudaStream_t stream) {
  const Kernel *kernel = tagged->launch->kernel;
  const GuardedKernel *twin = state_twin(kernel);
  state.is_taken = true;
  size_t position = 0, bytes = 0;
  for (Allocation *allocation; twin->looks_up && (allocation = allocations_next(&position));)
    VEC_PUSH(state.reached, allocation);
  for (int i = 0; i < kernel->source->header.param_count; i++)
    if (kernel->is_pointer[i]) reach(allocations_near(kernels_pointer(tagged->launch, i)));
  for (size_t i = 0; i < twin->pointers.count; i++)
    reach(allocations_near(tagged->bounds[i].address));
  VEC_EACH (variable, kernel->module->variables) reach((*variable)->allocation);

  VEC_EACH (entry, state.reached) bytes += ROUND_UP((*entry)->bytes, 16);
  if (bytes > state.room_bytes) {
    nvidia_succeeds(REAL(cudaFree)(state.room));
    state.room = NULL;
    state.room_bytes = nvidia_succeeds(REAL(cudaMalloc)((void **)&state.room, bytes)) ? bytes : 0;
  }
  bool ok = bytes <= state.room_bytes;
  char *next = state.room;
  for (size_t i = 0; ok && i < state.reached.count; i++) {
    Allocation *allocation = state.reached.items[i];
    ok = nvidia_succeeds(REAL(cudaMemcpyAsync)(next, (void *)allocation->address, allocation->bytes,
                                               cudaMemcpyDefault, stream));
    allocation->backup = next;
    next += ROUND_UP(allocation->bytes, 16);
  }
  return ok;
}

void backups_describe(Text *out, const Tagged *tagged) {
  snapshot_launch(out, tagged->launch, tagged->is_kept ? state.reached.items : NULL,
                  tagged->is_kept ? state.reached.count : 0, tagged->is_kept);
  /* What is fetched from now on is as the launch has left it. */
  VEC_EACH (entry, state.reached) (*entry)->backup = NULL;
}

void backups_drop(void) {
  VEC_EACH (entry, state.reached) (*entry)->backup = NULL;
  state.reached.count = 0;
  state.is_taken = false;
}

void backups_reset(void) {
  backups_drop();
  state.room = NULL, state.room_bytes = 0;
}
