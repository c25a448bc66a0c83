---@meta cush.core
--- The functions that src/bind/ gives the library. A dtype here is always its short name.

---@class cush.DeviceInfo
---@field kind "cuda"|"sim"
---@field name string
---@field index integer
---@field arch integer the compute capability, such as 90
---@field multiprocessors integer
---@field max_shared_bytes integer for one block
---@field total_bytes integer
---@field free_bytes integer
---@field used_bytes integer in this shell's buffers

---@class cush.Param
---@field name string
---@field declaration string as the source has it, or empty
---@field kind "number"|"bool"|"struct"|"pointer"|"pointers"|"words"
---@field dtype? string of the number, or of what the pointer points to
---@field element_bytes integer
---@field is_const boolean
---@field source_type? string for PTX with debug information: that of the value, or of what the pointer points to
---@field source_bytes? integer its size

---@class cush.Signature
---@field name string
---@field params cush.Param[]
---@field symbol string in the PTX
---@field block? integer[] the only one that the kernel allows
---@field cluster? integer[] likewise
---@field file? string as the compiler names it
---@field line? integer the first that has code

---@class cush.LaunchInfo
---@field kernel cush.Kernel
---@field grid integer[]
---@field block integer[]
---@field cluster? integer[]
---@field shared integer bytes
---@field timeout number seconds, or 0
---@field check "off"|"guard"|"full"
---@field strict? boolean

---@class cush.core
---@field version string
---@field hooks table<string, function> what C calls back: `describe`, `assign` and `report`
---@field Buffer table the metatable of buffers; its `methods` holds theirs
---@field Program table the metatable of programs
---@field Descriptor table the metatable of textures, surfaces and tensor maps
---@field Launch table the metatable of launches
local core = {}

--- Raises an error at the line of the nearest caller outside the library.
---@param message string
function core.raise(message) end

--- Opens the device if nothing has yet.
---@return cush.DeviceInfo
function core.device() end

--- Waits for the device's queued work.
function core.sync() end

--- Raises an error unless the host has room for that many more bytes.
---@param bytes integer
function core.need_room(bytes) end

--- Runs a launch between two device events.
---@param launch cush.Launch
---@param ... any the kernel's arguments
---@return number elapsed_ms
function core.kernel_time(launch, ...) end

---@return {nvrtc: string, include: string, ptxas: string?} paths
function core.toolkit() end

---@return number seconds since an arbitrary moment
function core.clock() end

---@return integer bits 64 random ones from the system
function core.entropy() end

---@param path string relative to kernels/
---@return string? text
function core.kernel_file(path) end

---@param path string relative to lua/
---@return string? text
function core.library_file(path) end

--- Returns nothing unless the descriptor is a terminal. One that does not know its size gives zeros.
---@param descriptor integer
---@return integer? columns
---@return integer? rows
function core.terminal(descriptor) end

--- A stable sort (src/device/algorithms.h). With no values, `keys` stays as it is.
---@param keys cush.Buffer
---@param other_keys cush.Buffer
---@param values? cush.Buffer u32
---@param other_values? cush.Buffer
---@param bits? integer how many of a key's lowest count
---@return boolean is_in_others whether the result is in the other buffers
function core.sort(keys, other_keys, values, other_values, bits) end

---@param buffer cush.Buffer
---@param is_exclusive? boolean
---@return cush.Buffer sums flat
function core.scan(buffer, is_exclusive) end

---@param shape integer[]
---@param dtype string
---@return cush.Buffer
function core.empty(shape, dtype) end

---@param buffer cush.Buffer
---@param offset_bytes integer
---@param shape integer[]
---@param dtype string
---@return cush.Buffer
function core.view(buffer, offset_bytes, shape, dtype) end

--- Shortens a flat buffer that has no views. It keeps its memory.
---@param buffer cush.Buffer
---@param count integer
---@return cush.Buffer
function core.truncate(buffer, count) end

---@param buffer cush.Buffer
---@param bytes string exactly as many as the buffer holds
function core.write(buffer, bytes) end

---@param buffer cush.Buffer
---@return string bytes
function core.read(buffer) end

--- The two have as many bytes, and may overlap.
---@param to cush.Buffer
---@param from cush.Buffer
function core.copy(to, from) end

---@param buffer cush.Buffer
---@param byte integer
function core.fill(buffer, byte) end

--- The elements that the device knows nothing to have written.
---@param buffer cush.Buffer
---@return integer count
---@return integer first among all the elements
function core.unwritten(buffer) end

--- From now on, a launch that leaves such elements and a read of one are told of.
function core.heed_unwritten() end

---@param buffer cush.Buffer
---@return string? reason nil for a buffer that can be used
function core.unusable(buffer) end

--- Freeing a view leaves the buffer that it views.
---@param buffer cush.Buffer
function core.free(buffer) end

---@param values table nested lists of numbers
---@param dtype? string chosen from the values by default
---@param subject string starts the message of an error
---@return cush.Buffer
function core.from_table(values, dtype, subject) end

---@param buffer cush.Buffer
---@return table
function core.to_table(buffer) end

--- Converts a value to one element.
---@param value any
---@param dtype string
---@return string? bytes nil if the value does not fit
---@return any stored the number that the bytes hold, or else the reason
function core.encode(value, dtype) end

--- Text that cannot steer a terminal: control characters but newline and tab become \xNN.
---@param text string
---@return string
function core.plain(text) end

---@param source string
---@param flags string[]
---@param instances string[] of templates
---@param kind? "builtin"|"text"|"file"|"ptx" of source
---@param route? cush.Route the only one to try
---@param is_draft? boolean if it has templates, it will be compiled again with their instances
---@return userdata? program
---@return string log the compiler's
---@return string reason why there is no program
---@return integer line of a mistake in PTX, or 0
---@return string refusal nvcc's log, if it failed
function core.compile(source, flags, instances, kind, route, is_draft) end

---@param program userdata
---@param arch? integer of a GPU whose limits it must keep to
---@param read fun(file: string): string gives the text of each of the user's files
function core.describe_source(program, arch, read) end

--- Whether the line has a comment that waives this kind of finding.
---@param line string
---@param kind string
---@return boolean
function core.waives(line, kind) end

--- c = a b, for matrices of f64.
---@param c cush.Buffer
---@param a cush.Buffer
---@param b cush.Buffer
function core.multiply(c, a, b) end

---@param program userdata
---@return cush.Signature[] kernels
---@return string[] templates their names
---@return string[] headers the paths of the user's own
---@return cush.Route route
function core.signatures(program) end

---@param program userdata
---@return table<string, integer> ids of the __device__ and __constant__ variables, by name
---@return table<string, string> dtypes of those whose PTX gives one
function core.globals(program) end

---@param program userdata
---@param id integer
---@return cush.Buffer bytes the variable's own memory, as u8
function core.variable(program, id) end

---@param program userdata
---@param name string
---@return string bytes the variable's initial value, perhaps without its trailing zeros
function core.constant(program, name) end

---@param program userdata
---@param guarded? boolean
---@return string
function core.ptx(program, guarded) end

---@param kernel cush.Kernel which the launch keeps alive
---@param program userdata
---@param number integer among the program's signatures
---@param grid integer[] three sizes
---@param block integer[] three sizes
---@param shared_bytes integer
---@param check? string
---@param timeout? number seconds
---@param strict? boolean
---@param cluster? integer[] three sizes
---@return cush.Launch launch
---@return string? unchecked what the guard cannot check in this kernel
function core.launch(kernel, program, number, grid, block, shared_bytes, check, timeout, strict, cluster) end

--- Makes a texture or a surface. src/bind/descriptors.c names the fields.
---@param buffer cush.Buffer
---@param fields table
---@return cush.Descriptor?
---@return string? reason why no GPU has it
function core.texture(buffer, fields) end

---@param buffer cush.Buffer
---@param fields table
---@return cush.Descriptor?
---@return string? reason
function core.tensor_map(buffer, fields) end

--- Returns the fields that made a descriptor, and nothing for any other value.
---@param value any
---@return any
function core.fields_of(value) end

---@param launch cush.Launch
---@return cush.LaunchInfo
function core.describe_launch(launch) end

--- Runs a launch on copies, under every checker.
---@param launch cush.Launch
---@param ... any the kernel's arguments
---@return cush.Report
function core.check(launch, ...) end

return core
