--- The cases of tests/programs/mistakes.cu.
local gpu = require("cush")

local MISTAKES, LIBRARIES = "tests/programs/mistakes.cu", "-lcublas -lcurand"

--- In the simulator, unless `check` says otherwise; false leaves it unsaid.
local function run_case(name, is_wrong, options)
  options = options or {}
  options.args, options.flags = { name, is_wrong and "wrong" or nil }, LIBRARIES
  options.timeout, options.check = options.timeout or 60, options.check == nil and "full" or options.check or nil
  return gpu.run(MISTAKES, options)
end

-- A case, the kind of its finding, and what the message says. Where it has a hint, the right case takes it.
local CASES = {
  { "element_count", "out-of-bounds", "out is d_out, allocated on line", "96 bytes is 24 floats; is `sizeof(float)`" },
  { "freed", "out-of-bounds", "memory that was freed", "out is d_zeros" },
  { "host_pointer", "out-of-bounds", "through out", "cannot reach the host's memory" },
  { "interior", "out-of-bounds", "read in[-3], but in reaches only from -2 to 93", "in points into d_zeros" },
  { "in_struct", "out-of-bounds", "wrote d_values[96]" },
  { "past_stack", "out-of-bounds", "wrote 384 bytes of local, which holds 380 bytes" },
  { "past_global", "out-of-bounds", "read 384 bytes at byte 4 of global_values, which holds 384" },
  { "short_device", "out-of-bounds", "that is 4 times its size" },
  { "past_heap", "out-of-bounds", "of values, which holds 96 bytes" },
  { "past_vector", "out-of-bounds", "which holds 380 bytes" },
  { "past_device", "out-of-bounds", "would write 384 bytes at byte 4", "the program ended after that" },
  { "host_loop", "out-of-bounds", "the host wrote 4 bytes at byte 384 of values" },
  { "host_after_free", "out-of-bounds", "which was freed" },
  { "blank_heap", "uninitialized", "read by[95]", "the host had never written", needs_simulator = true },
  { "blank_stack", "uninitialized", "read by[0]", needs_simulator = true },
  { "short_copy", "uninitialized", "read by[24]", "is `sizeof(float)` missing from a cudaMemcpy",
    needs_simulator = true },
  { "blank_managed", "uninitialized", "read by[1]", needs_simulator = true },
  { "blank_download", "uninitialized", "fetched 128 bytes of x", "the host read byte 256", needs_simulator = true },
  { "short_download", "uninitialized", "fetched only 96 of the 384 bytes", "is a sizeof missing",
    needs_simulator = true },
  { "counted_download", "api", "fetches 96 bytes, where both arrays have 384", needs_simulator = true },
  { "early_time", "api", "cudaErrorNotReady", needs_simulator = true },
  { "stripes", "race", "wrote byte 8 of d_zeros", "in another stream", needs_simulator = true },
  { "nonblocking", "race", "cudaMemcpy on line", "fill on line", needs_simulator = true },
  { "stale_event", "race", "cudaMemsetAsync", needs_simulator = true },
  { "early_free", "race", "cudaFreeAsync", needs_simulator = true },
  { "graph_edge", "race", "cudaGraphAddMemsetNode", needs_simulator = true },
  { "early_read", "race", "read byte 0 of pinned", "may still have been writing it", needs_simulator = true },
  { "managed_variable", "race", "of counter", needs_simulator = true },
  { "on_host", "host-access", "byte 12 of d_zeros" },
  { "wrong_free", "bad-free", "CUDA's pinned memory", "free it with cudaFreeHost" },
  { "deleted", "bad-free", "free it with cudaFree" },
  { "unchecked_launch", "api", "blocks along x; got 0", "never looked" },
  { "unchecked_call", "api", "cudaErrorMemoryAllocation", "1125899906842624 bytes" },
  { "byte_value", "api", "an int becomes 0" },
  { "piling_up", "leak", "8 allocations of d_scratch pile up, 3072 bytes" },
  { "never_fetched", "unread", "fill wrote to d_zeros", needs_simulator = true },
  { "lost_output", "api", "may lose what it printed" },
  { "assertion", "assert", "n > 0" },
  { "blas_size", "out-of-bounds", "cublasSaxpy read 388 bytes of d_zeros for x" },
  { "rand_target", "out-of-bounds", "curandGenerateUniform was given the host's memory" },
  { "other_library", "api", "does not support cublasGetProperty", needs_simulator = true },
  { "null_pointer", "crash", "null pointer" },
  { "unset_pointer", "out-of-bounds", "that pointer was never given a value" },
  { "never_cleared", "uninitialized", "CUDA does not clear what it allocates", needs_simulator = true },
  { "pitch", "uninitialized", "its rows are 512 bytes apart", needs_simulator = true },
  { "large_local", "crash", "look for a large local array" },
  { "full_heap", "out-of-bounds", "found the heap full", "raise cudaLimitMallocHeapSize" },
  { "row", "out-of-bounds", "but that row holds 8", needs_simulator = true },
  { "late_nan", "nan", "thread 0 of block 30 computed 0 / 0", needs_simulator = true },
  { "in_header", "overflow", "computed 40000 + 40000", needs_simulator = true },
  { "in_place", "alias", "remove __restrict__ from", needs_simulator = true },
  { "certain_hang", "timeout", "no thread is left that could change it", needs_simulator = true },
  { "registers", "api", "cudaErrorLaunchOutOfResources" },
}

return { PATH = MISTAKES, LIBRARIES = LIBRARIES, CASES = CASES, run = run_case }
