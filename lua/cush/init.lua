--- The device, and a clock. This file also gathers the library: the global `gpu`, and `require "cush"`.
local args = require("cush.base.args")
local buffer = require("cush.buffer")
local bwt = require("cush.bwt")
local compare = require("cush.compare")
local core = require("cush.core")
local create = require("cush.create")
local descriptors = require("cush.descriptors")
local files = require("cush.files")
local forall = require("cush.forall")
local histogram = require("cush.histogram")
local map = require("cush.map")
local maths = require("cush.maths")
local matmul = require("cush.matmul")
local module = require("cush.module")
local order = require("cush.order")
local pairing = require("cush.pairs")
local plot = require("cush.plot")
local program = require("cush.program")
local random = require("cush.random")
local ranks = require("cush.ranks")
local rearrange = require("cush.rearrange")
local reduce = require("cush.reduce")
local stencil = require("cush.stencil")
local timing = require("cush.timing")
local words = require("cush.words")
require("cush.inspect")
require("cush.lexicon")
require("cush.operators")

local gpu = { version = core.version }

--- Describes the device in use, and opens it if nothing has yet.
---
---     print(gpu.device().name)
---@return cush.DeviceInfo
function gpu.device() return core.device() end

--- Waits until the device has finished all queued work.
function gpu.sync() core.sync() end

--- Frees all that kernels have taken with `malloc` or `new`, and may give their heap another size. A GPU
--- allows this only before its first such kernel.
---
---     print(pcall(gpu.reset_heap, 64 << 20))
---@param bytes? integer 8 MiB at first
function gpu.reset_heap(bytes) core.reset_heap(args.integer_or(bytes, 0, "reset_heap: bytes", 1)) end

--- Returns wall-clock seconds since an arbitrary moment, for timing.
---@return number
function gpu.clock() return core.clock() end

for _, functions in ipairs({ create, descriptors, forall, module, program, random, ranks, timing, words }) do
  for name, f in pairs(functions) do gpu[name] = f end
end
gpu.pair_index, gpu.pair_at, gpu.load = pairing.pair_index, pairing.pair_at, files.load

-- An operation whose first argument is a buffer is a method of buffers too.
local methods = {}
local singles = { pairs = pairing.pairs, save = files.save }
local families = {
  buffer, bwt, compare, histogram, map, maths, matmul, order, plot, rearrange, reduce, stencil, singles,
}
for _, operations in ipairs(families) do
  for name, f in pairs(operations) do gpu[name], methods[name] = f, f end
end
core.Buffer.methods = methods
core.Buffer.Shape = { __tostring = function(shape) return "{" .. table.concat(shape, ", ") .. "}" end }

return gpu
