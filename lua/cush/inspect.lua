--- The methods of launches that show what a kernel does.
local accesses = require("cush.inspect.accesses")
local debugger = require("cush.debug.debugger")
local profile = require("cush.inspect.profile")
local trace = require("cush.inspect.trace")
local why = require("cush.debug.why")
require("cush.cuda.refusal")

---@class cush.Launch
local Launch = require("cush.cuda.kernel").Launch

--- Returns the source annotated by line: the instructions that warps ran, their active lanes, the
--- sectors of global memory for each request, and bank conflicts. It runs in the simulator, and the
--- arguments stay as they were.
---
---     k = gpu.kernel"__global__ void k(float *y) { y[8 * threadIdx.x] = 1; }"
---     k{1, 32}:profile(gpu.zeros(256)).sectors  --> 32
---@param ... any the kernel's arguments
---@return cush.Profile
function Launch:profile(...) return profile.run(self, ...) end

--- Returns the lines that one thread ran, with each element that it read or wrote, each variable that
--- it set, and loops folded. It runs in the simulator, and the arguments stay as they were.
---
---     k = gpu.kernel"__global__ void k(int *y) { *y = 10 * threadIdx.x; }"
---     k{1, 8}:trace(3, gpu.zeros(8, "i32")).accesses[1].value  --> 30
---@param thread integer|cush.ThreadChoice its number in the grid, {thread =, block =}, or a finding
---@param ... any the kernel's arguments
---@return cush.Trace
function Launch:trace(thread, ...) return trace.run(self, thread, ...) end

--- Returns a picture, for each buffer, of which threads read and wrote which elements. Its
--- `save(path)` writes SVG. It runs in the simulator, and the arguments stay as they were.
---
---     k = gpu.kernel"__global__ void k(float *y) { y[2 * threadIdx.x] = 1; }"
---     k{1, 8}:accesses(gpu.zeros(16)).buffers.y.untouched  --> 8
---@param ... any the kernel's arguments
---@return cush.Accesses
function Launch:accesses(...) return accesses.run(self, ...) end

--- Returns a debugger that has stopped before a thread's first line. At the prompt, `s`, `n`, `c`,
--- `back`, `b 12` and `p sum` then drive it. It runs in the simulator, on copies of the arguments.
---
---     k = gpu.kernel[=[__global__ void k(int *y) {
---       int twice = 2 * threadIdx.x;
---       y[threadIdx.x] = twice;
---     }]=]
---     k{1, 8}:debug(3, gpu.zeros(8, "i32")):next().locals.twice  --> 6
---@param thread integer|cush.ThreadChoice its number in the grid, {thread =, block =}, or a finding
---@param ... any the kernel's arguments
---@return cush.Debugger
function Launch:debug(thread, ...) return debugger.start(self, thread, ...) end

--- Returns who last wrote an element, on which line, and the elements that its value came from,
--- through shared memory too. It runs in the simulator, on copies of the arguments.
---
---     k = gpu.kernel"__global__ void k(const int *x, int *y) { *y = x[0] + x[2]; }"
---     k{1, 1}:why("y", 0, {1, 2, 3}, gpu.zeros(1, "i32")).reads[2].index  --> 2
---@param name string a pointer among the kernel's parameters, or a `__device__` variable
---@param index integer|integer[] in the pointer's elements, or along each axis of the buffer
---@param ... any the kernel's arguments
---@return cush.Why
function Launch:why(name, index, ...) return why.run(self, name, index, ...) end

return {}
