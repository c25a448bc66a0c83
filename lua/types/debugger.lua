---@meta
--- The functions of src/bind/debugger.c, which step through a launch and follow a value back.

--- A record's list holds its members.
---@class cush.SourceType
---@field kind "scalar"|"pointer"|"reference"|"array"|"record"
---@field name? string
---@field bytes integer
---@field letter? "i"|"u"|"f"|"b" of a number
---@field length? integer of an array; 0 if it is not known
---@field element? cush.SourceType
---@field [integer] cush.SourceMember

---@class cush.SourceMember
---@field name? string none for a base class or an anonymous union
---@field offset_bytes integer
---@field type cush.SourceType
---@field bits? integer of a bit-field
---@field shift? integer

--- Its list holds the registers that it lives in by turns.
---@class cush.SourceLocal
---@field name string
---@field type cush.SourceType
---@field function_id integer -1 at file scope
---@field body integer 0 at file scope
---@field first integer the instructions of its scope
---@field last integer
---@field line integer
---@field is_param boolean
---@field home integer the variable of the PTX that it is in, or -1
---@field offset_bytes integer
---@field [integer] integer

--- Bodies are functions and inlined calls, outer ones first.
---@class cush.Scopes
---@field locals cush.SourceLocal[]
---@field bodies {name: string?, function_id: integer, first: integer, last: integer, is_library: boolean?}[]

---@class cush.LaunchArray
---@field name? string
---@field space string
---@field address integer
---@field bytes integer
---@field type? cush.SourceType lua/cush/debug/arrays.lua adds this

---@class cush.View: cush.Scopes
---@field function_id integer the kernel's
---@field lines {file: string, line: integer}[]
---@field arrays cush.LaunchArray[]

--- All that is needed to come back to a stop.
---@class cush.Position
---@field first_block integer that runs
---@field steps integer
---@field told_steps integer what is found up to then stops nothing
---@field block integer of the thread that is followed
---@field thread integer

--- A stretch of memory, with its size or its value.
---@class cush.Bytes
---@field address integer
---@field bytes? integer
---@field value? string
---@field type? string as PTX names it

---@class cush.Stop: cush.Position
---@field reason? "step"|"break"|"watch"|"finding"|"interrupt"|"end"
---@field writes? cush.Bytes[] the thread's first stores to global memory
---@field write_count? integer
---@field is_over? boolean the launch has ended; lua/cush/debug/debugger.lua adds this
---@field watch? integer
---@field line? integer of the watched write
---@field findings? cush.Finding[]

---@class cush.Call
---@field function_id integer
---@field at integer
---@field depth integer
---@field line integer
---@field is_library boolean

--- As src/debug/why.h has it.
---@class cush.Answer: cush.View
---@field writes integer
---@field block integer
---@field thread integer
---@field line integer
---@field value? string
---@field nearest? integer
---@field lost_line integer
---@field is_atomic boolean
---@field has_several_writers boolean
---@field is_of_one_block boolean
---@field is_cut boolean
---@field reads table[]

--- A launch on copies of its memory, to be closed.
---@class cush.Stepper

---@class cush.core
local core = {}

---@param launch cush.Launch
---@param ... any the kernel's arguments
---@return cush.Stepper
function core.stepper(launch, ...) end

--- Returns the variables of the build that a trace follows.
---@param launch cush.Launch
---@return cush.Scopes
function core.scopes(launch) end

---@param stepper cush.Stepper
---@param position cush.Position
function core.seek(stepper, position) end

---@param stepper cush.Stepper
---@param motion "start"|"step"|"next"|"finish"|"continue"
---@param breaks table<integer, any> by line
---@param watches {address: integer, bytes: integer, block: integer}[]
---@return cush.Stop
function core.go(stepper, motion, breaks, watches) end

---@param stepper cush.Stepper
---@return cush.Finding[]
function core.findings_so_far(stepper) end

---@param stepper cush.Stepper
---@return cush.View
function core.stepper_view(stepper) end

---@param stepper cush.Stepper
---@param block integer
---@param thread integer
---@return cush.Call[]? calls innermost first
---@return boolean? has_ended
function core.calls_of(stepper, block, thread) end

---@param stepper cush.Stepper
---@param block integer
---@param thread integer
---@param depth integer
---@param number integer among the locals
---@return integer? bits
---@return integer? address if it is in memory
function core.local_of(stepper, block, thread, depth, number) end

---@param stepper cush.Stepper
---@param block integer
---@param thread integer
---@param address integer
---@param count integer
---@return string? bytes
---@return string? written a 1 for each that was
function core.memory_of(stepper, block, thread, address, count) end

---@param stepper cush.Stepper
---@param array_address integer
---@param array_bytes integer
---@param offset_bytes integer
---@param bytes integer
---@return cush.Answer
function core.why(stepper, array_address, array_bytes, offset_bytes, bytes) end

return core
