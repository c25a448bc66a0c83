---@meta
--- The functions of src/bind/process.c.

---@class cush.core
local core = {}

--- A running program, or a temporary folder. Closing it ends the one, and removes the other.
---@class cush.Process

---@class cush.SpawnOptions
---@field words string[]
---@field path? string of the program, if that is not the first word
---@field variables? string[] each as NAME=value, beside those of this process
---@field folder? string
---@field input? string a file
---@field captures? boolean its output and its errors
---@field cpu_s? integer with `memory_bytes`, limits each of its processes
---@field memory_bytes? integer
---@field has_channel? boolean a socket, as its descriptor 3

--- Starts a program, with no shell.
---@param options cush.SpawnOptions
---@return cush.Process
function core.spawn(options) end

--- Waits that long at most for news of it.
---@param process cush.Process
---@param seconds number
---@return ("stdout"|"stderr"|"channel"|"exit"|"interrupt")? event
---@return any value what was read, or the exit status
---@return string? signal the description of the one that killed it
function core.hear(process, seconds) end

--- Sends a byte through the channel.
---@param process cush.Process
---@param byte string
function core.answer(process, byte) end

--- Asks it to say where it is and end, or kills it.
---@param process cush.Process
---@param kills? boolean
function core.stop(process, kills) end

--- Whether the machine has memory left.
---@return boolean
function core.has_room() end

---@param parent string
---@return cush.Process owner
---@return string path
function core.temporary_folder(parent) end

--- Returns nothing for a file that does not exist.
---@param path string
---@return string? stamp which changes when the file does
---@return integer changed_ns
function core.stamp(path) end

---@param path string
---@return string?
function core.real_path(path) end

---@param path string
---@return boolean? ok
---@return string? reason
function core.make_executable(path) end

---@param path string
---@return boolean? ok
---@return string? reason
function core.make_folder(path) end

---@param key string
---@return string?
function core.cache_get(key) end

---@param key string
---@param value string
function core.cache_put(key, value) end

---@return string path of the shell or the module
---@return string runtime the folder of the runtime, from that file's, once installed
function core.own_file() end

--- What the command line chose. A `timeout` of 0 is none.
---@return {device: string?, check: string?, timeout: number, strict: boolean}
function core.settings() end

---@class cush.FoundGpu
---@field index integer among the visible ones
---@field arch integer such as 90
---@field is_needed boolean the user asked for a GPU

--- The GPU that the device's setting chooses, if any. It is not opened.
---@return cush.FoundGpu?
function core.find_gpu() end

--- Chooses the simulator, unless the user named a device or one is open.
function core.prefer_simulator() end

return core
