---@meta
--- The functions of `cush.core` that measure kernels and the process.

---@class cush.core
local core = {}

---@class cush.Resources
---@field registers? integer of each thread; nil only where ptxas gives no answer
---@field spill_bytes? integer likewise
---@field shared_bytes integer that each block declares
---@field local_bytes integer of each thread
---@field max_threads integer in a block

---@param program userdata
---@param number integer among the program's signatures
---@return cush.Resources
function core.resources(program, number) end

--- What ptxas says of a kernel.
---@param ptx string
---@param symbol string
---@param arch string such as "sm_90"
---@param ... string the compiler's flags
---@return string
function core.assembler_log(ptx, symbol, arch, ...) end

---@param bytes integer its new size, or 0
function core.reset_heap(bytes) end

--- For a kernel that has been launched so. The simulator gives nothing.
---@param program userdata
---@param number integer
---@param threads integer in a block
---@param shared_bytes integer
---@return number? fraction of the warps that a multiprocessor can hold
---@return integer? blocks on each multiprocessor
function core.occupancy(program, number, threads, shared_bytes) end

---@alias cush.Effect {reads: boolean, writes: boolean}

--- What a kernel may do to global memory, judged from its PTX.
---@param program userdata
---@param number integer
---@return cush.Effect[] by_parameter
---@return cush.Effect untraced through addresses that come from no one parameter or variable
function core.effects(program, number) end

--- Unlike `buffer.address`, leaves the buffer fresh.
---@param buffer cush.Buffer
---@return integer address
---@return boolean is_fresh whether nothing can have written its allocation
function core.extent(buffer) end

---@param buffer cush.Buffer
---@param is_fresh boolean
function core.set_fresh(buffer, is_fresh) end

--- The allocations that any aligned word of `bytes` points into.
---@param bytes string
---@return table<integer, cush.Buffer> views each of a whole allocation as u8, by its address
function core.pointees(bytes) end

--- Calls `f` between two device events.
---@param f function|cush.Launch
---@param ... any
---@return number elapsed_ms
function core.elapsed(f, ...) end

--- Calls `f` with standard output thrown away, and returns what it does.
---@param f function|cush.Launch
---@param ... any
---@return any ...
function core.muted(f, ...) end

--- This process's place among a launcher's (src/base/ranks.h).
---@return integer rank
---@return integer count
---@return integer local_rank
function core.ranks() end

return core
