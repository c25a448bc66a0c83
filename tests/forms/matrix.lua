-- Tensor-core instructions in every shape and type, on values whose sums are exact.
local patterns = require("tests.forms.patterns")

local vector = patterns.vector

local PROLOGUE = [[
  __shared__ __align__(128) unsigned tile[2048];
  asm volatile(".reg .b64 in_global, in_shared; cvta.to.global.u64 in_global, %0; cvta.to.shared.u64 in_shared, %1;"
               :: "l"(scratch), "l"(tile) : "memory");]]

local MATRIX_BYTES = 2048

local function bits_of(type) return type:find("^e") and 8 or tonumber(type:match("%d+")) end

local function register_bits(type) return math.max(32, bits_of(type)) end

local function registers(type, elements) return elements * bits_of(type) // register_bits(type) // 32 end

-- Sums of integers start near their limits, so that some overflow.
local function kind_of(type)
  return type == "s32" and "i32" or type:find("^[bus]%d") and "noise" or "whole" .. type:gsub("tf32", "f32")
end

local function sides(shape)
  local m, n, k = shape:match("m(%d+)n(%d+)k(%d+)")
  return tonumber(m), tonumber(n), tonumber(k)
end

local forms = {}

for shape, d, a, b, modifier in patterns.each([[
m16n8k{8,16} {f16,f32} f16 f16
m16n8k{8,16} f32 bf16 bf16
m16n8k{4,8} f32 tf32 tf32
m16n8k32 {f16,f32} {e4m3,e5m2} {e4m3,e5m2}
{m8n8k4,m16n8k4,m16n8k8,m16n8k16} f64 f64 f64 {,.rn}
{m8n8k16,m16n8k16,m16n8k32} s32 {s8,u8} {s8,u8} {,.satfinite}
{m8n8k32,m16n8k32,m16n8k64} s32 {s4,u4} {s4,u4} {,.satfinite}
{m8n8k128,m16n8k128,m16n8k256} s32 b1 b1 {.xor,.and}.popc]]) do
  local m, n, k = sides(shape)
  local name = ("mma.sync.aligned.%s.row.col.%s.%s.%s.%s%s"):format(shape, d, a, b, d, modifier or "")
  forms[#forms + 1] = { name = name, ptx = ("%s %s, %s, %s, %s;"):format(name,
    vector("#i" .. register_bits(d), registers(d, m * n)), vector("$" .. kind_of(a), registers(a, m * k)),
    vector("$" .. kind_of(b), registers(b, k * n), 8), vector("$" .. kind_of(d), registers(d, m * n), 16)) }
end

-- Each sum is rounded in turn.
for shape, rounding in patterns.each("{m8n8k4,m16n8k4,m16n8k8,m16n8k16} {ROUND}") do
  local m, n, k = sides(shape)
  local name = ("mma.sync.aligned.%s.row.col.f64.f64.f64.f64.%s"):format(shape, rounding)
  forms[#forms + 1] = { name = name .. " inexact",
    ptx = ("%s %s, %s, %s, %s;"):format(name, vector("#i64", m * n // 32),
    vector("$rough", m * k // 32), vector("$rough", k * n // 32, 8), vector("$rough", m * n // 32, 16)) }
end

for a_layout, b_layout, d, c in patterns.each("{row,col} {row,col} {f16 f16,f32 f16,f32 f32}") do
  local name = ("mma.sync.aligned.m8n8k4.%s.%s.%s.f16.f16.%s"):format(a_layout, b_layout, d, c)
  forms[#forms + 1] = { name = name, ptx = ("%s %s, %s, %s, %s;"):format(name, vector("#i32", registers(d, 256)),
    vector("$wholef16", 2), vector("$wholef16", 2, 8), vector("$" .. kind_of(c), registers(c, 256), 16)) }
end

for order, shape, selector, d, a, b, modifier in patterns.each([[
{sp,sp::ordered_metadata} m16n8k16 {0,1,2,3} {f16,f32} f16 f16
{sp,sp::ordered_metadata} m16n8k32 {0,1} {f16,f32} f16 f16
sp {m16n8k16 3,m16n8k32 1} f32 bf16 bf16
sp m16n8k8 {0,1,2,3} f32 tf32 tf32
sp m16n8k16 {0,1} f32 tf32 tf32
sp m16n8k64 0 f32 {e4m3,e5m2} {e4m3,e5m2}
sp {m16n8k32 0,m16n8k32 1,m16n8k64 0} s32 {s8,u8} {s8,u8} {,.satfinite}
sp {m16n8k64 0,m16n8k64 1,m16n8k128 0} s32 {s4,u4} {s4,u4} {,.satfinite}]]) do
  local m, n, k = sides(shape)
  local name = ("mma.%s.sync.aligned.%s.row.col%s.%s.%s.%s.%s"):format(order, shape, modifier or "", d, a, b, d)
  forms[#forms + 1] = { name = name .. " " .. selector, ptx = ("%s %s, %s, %s, %s, $%s_0, %s;"):format(name,
    vector("#i32", registers(d, m * n)), vector("$" .. kind_of(a), registers(a, m * k // 2)),
    vector("$" .. kind_of(b), registers(b, k * n), 8), vector("$" .. kind_of(d), registers(d, m * n), 16),
    a == "tf32" and "halves" or "places", selector) }
end

-- Goes through the words of matrix number `place`, of which each lane takes every 32nd.
local function each_word(space, place, bits, statement)
  local ptx = { ("mad.wide.u32 at, row, %d, in_%s;"):format(bits // 8, space) }
  for i = 0, MATRIX_BYTES // (4 * bits) - 1 do
    local address = ("[at+%d]"):format(place * MATRIX_BYTES + i * 4 * bits)
    ptx[#ptx + 1] = statement(("%s.b%d"):format(space, bits), address, i)
  end
  return ("bar.sync 0; %s bar.sync 0;"):format(table.concat(ptx, " "))
end

local function fill(space, place, bits, kind)
  return each_word(space, place, bits, function(suffix, address, i)
    return ("st.%s %s, %s;"):format(suffix, address, kind and ("$%s_%d"):format(kind, 16 * place + i) or 0)
  end)
end

local function read(space, place, bits)
  return each_word(space, place, bits, function(suffix, address, i)
    return ("ld.%s #i%d_%d, %s;"):format(suffix, bits, i, address)
  end)
end

-- PTX leaves the layout of wmma's fragments open, so these go from memory to memory.
for shape, d, c, type, a_layout, b_layout, space, modifier in patterns.each([[
{m16n16k16,m8n32k16,m32n8k16} {f16,f32} {f16,f32} f16 {row,col} {row,col} {global,shared}
{m16n16k16,m8n32k16,m32n8k16} f32 f32 bf16 {row,col} {row,col} {global,shared}
{m16n16k16,m8n32k16,m32n8k16} s32 s32 {s8,u8} {row,col} {row,col} {global,shared .satfinite}
m16n16k8 f32 f32 tf32 {row,col} {row,col} {global,shared}
m8n8k4 f64 f64 f64 {row,col} {row,col} {global,shared}
m8n8k32 s32 s32 {s4,u4} row col {global,shared} {,.satfinite}
m8n8k128 s32 s32 b1 row col {global,shared} {.xor,.and}.popc]]) do
  local m, n, k = sides(shape)
  local ptx, fragments = { ".reg .b64 at;" }, {}
  for place, matrix in ipairs({ { "a", type, a_layout, m, k }, { "b", type, b_layout, k, n },
    { "c", c, a_layout, m, n }, { "d", d, b_layout, m, n } }) do
    local role, element, layout, rows, cols = table.unpack(matrix)
    local count = element == "f16" and place < 3 and 8 or registers(element, rows * cols)
    -- A line takes 16 bytes at least, and in shared memory 32 more.
    local line_bits = math.max((layout == "row" and cols or rows) * bits_of(element), 128)
    local stride = (line_bits + (space == "shared" and 256 or 0)) // bits_of(element)
    local address = ("[in_%s+%d]"):format(space, (place - 1) * MATRIX_BYTES)
    local suffix = ("%s.sync.aligned.%s.%s.%s.%s"):format(role, layout, shape, space, element)
    fragments[place] = vector(role, count)
    ptx[#ptx + 1] = (".reg .b%d %s_<%d>;"):format(register_bits(element), role, count)
    ptx[#ptx + 1] = fill(space, place - 1, register_bits(element), role ~= "d" and kind_of(element))
    ptx[#ptx + 1] = role == "d" and ("MULTIPLY wmma.store.%s %s, %s, %d;"):format(suffix, address, fragments[4], stride)
      or ("wmma.load.%s %s, %s, %d;"):format(suffix, fragments[place], address, stride)
  end
  local types = table.concat(type == "f16" and { d, c } or { d, type, type, c }, ".")
  local name = ("wmma.mma%s.sync.aligned.%s.%s.%s.%s%s"):format(type == "b1" and modifier or "", a_layout, b_layout,
    shape, types, type ~= "b1" and modifier or "")
  local multiply = ("%s %s, %s;"):format(name, fragments[4], table.concat(fragments, ", ", 1, 3))
  forms[#forms + 1] = { name = name .. " " .. space,
    ptx = table.concat(ptx, " "):gsub("MULTIPLY", multiply) .. read(space, 3, register_bits(d)) }
end

for count, transposed, stride in patterns.each("{1,2,4} {.m8n8,.m8n8.trans} {16,48}") do
  local suffix = ("matrix.sync.aligned%s.x%s.shared.b16"):format(transposed, count)
  local address = ("mad.wide.u32 at, row, %s, in_shared;"):format(stride)
  forms[#forms + 1] = { name = ("ld%s by %s"):format(suffix, stride), ptx = (".reg .b64 at; %s %s ld%s %s, [at];")
    :format(fill("shared", 0, 32, "noise"), address, suffix, vector("#i32", tonumber(count))) }
  forms[#forms + 1] = { name = ("st%s by %s"):format(suffix, stride), ptx = (".reg .b64 at; %s %s st%s [at], %s; %s")
    :format(fill("shared", 0, 32), address, suffix, vector("$noise", tonumber(count)), read("shared", 0, 32)) }
end
forms[#forms + 1] = { name = "movmatrix", ptx = "movmatrix.sync.aligned.m8n8.trans.b16 #i32_0, $noise_0;" }

return { name = "matrix", rows = 32, forms = forms, prologue = PROLOGUE, is_slow_to_guard = true }
