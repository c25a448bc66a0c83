---@meta
--- The functions of src/bind/files.c. Each shows its progress on a terminal and stops at Ctrl-C. A
--- failure is an error at the user's line: "OPERATION: cannot read NAME: the cause".

--- An open file, pipe or standard input, to be closed.
---@class cush.Reader

---@class cush.core
local core = {}

--- A pipe is read to its end here.
---@param path string "-" for standard input
---@param name string for messages
---@param operation string likewise
---@return cush.Reader reader
---@return integer bytes
function core.open(path, name, operation) end

--- Returns up to `count` bytes.
---@param reader cush.Reader
---@param offset integer
---@param count integer
---@return string
function core.peek(reader, offset, count) end

--- Fills a buffer with the bytes from `offset`.
---@param reader cush.Reader
---@param offset integer
---@param buffer cush.Buffer
---@param is_big_endian? boolean
function core.load(reader, offset, buffer, is_big_endian) end

--- Turns UTF-16 that starts with its byte-order mark into UTF-8.
---@param bytes string
---@return string? text
---@return string? reason
function core.utf16(bytes) end

--- Moves to the next member of a zip archive.
---@param reader cush.Reader
---@return string? name nil after the last
function core.next_member(reader) end

--- Unpacks that member.
---@param reader cush.Reader
---@param name string for messages
---@param operation string
---@return cush.Reader
---@return integer bytes
function core.open_member(reader, name, operation) end

--- Fills a buffer with the numbers of a plain Netpbm image.
---@param reader cush.Reader
---@param offset integer
---@param buffer cush.Buffer u8, or u16 when `greatest` is over 255
---@param greatest integer
function core.load_samples(reader, offset, buffer, greatest) end

--- Replaces a file with the header and then the buffer's bytes, or leaves it as it was.
---@param path string "-" for standard output
---@param name string for messages
---@param operation string likewise
---@param header string
---@param buffer cush.Buffer
---@param is_big_endian? boolean
function core.save(path, name, operation, header, buffer, is_big_endian) end

return core
