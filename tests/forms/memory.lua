-- Loads, stores, copies and atomics, of every width, in every space and order of addresses.
local mix = require("tests.cases.inputs").mix
local patterns = require("tests.forms.patterns")

local ROWS, TABLE_BYTES, LOCAL_TABLE_BYTES = 64, 4096, 256

local words = {}
for i = 1, TABLE_BYTES // 4 do words[i] = mix(i, 1) .. "u" end

-- Each space starts with a table. Forms write to as many bytes after it. `__fixed` is for the
-- loads that need global memory which the kernel never writes. The underscores hide both from Lua: a
-- module with visible variables is always assembled with its guarded twin, which here takes minutes.
local DECLARATIONS = ([[
__constant__ __align__(16) unsigned __table[] = @;
__device__ __align__(16) unsigned __fixed[] = @;]]):gsub("@", "{" .. table.concat(words, ",") .. "}")
local PROLOGUE = [[
  __shared__ __align__(16) unsigned tile[2048];
  __align__(16) unsigned stack[144];
  for (int i = 0; i < 64; i++) stack[i] = __table[i] + row;
  for (int i = row; i < 1024; i += blockDim.x) scratch[i] = tile[i] = __table[i];
  __syncthreads();
  asm volatile(".reg .b64 to_global, to_shared, to_local, to_const, in_global, in_shared, in_local, in_const;"
               "mov.b64 to_global, %0; mov.b64 to_shared, %1; mov.b64 to_local, %2; mov.b64 to_const, %3;"
               "cvta.to.global.u64 in_global, %0; cvta.to.shared.u64 in_shared, %1;"
               "cvta.to.local.u64 in_local, %2; cvta.to.const.u64 in_const, %3;"
               ".reg .b64 in_fixed; cvta.to.global.u64 in_fixed, %4;"
               :: "l"(scratch), "l"(tile), "l"(stack), "l"(__table), "l"(__fixed) : "memory");]]

-- Which element a thread takes. Only in the last three do threads share one.
local ORDERS = {
  contiguous = "mov.b32 index, row;",
  shifted = "add.u32 index, row, 3;",
  strided = "mul.lo.u32 index, row, 3;",
  reversed = "sub.u32 index, 63, row;",
  permuted = "mad.lo.u32 index, row, 37, 11; and.b32 index, index, 127;",
  masked = "mov.b32 index, row; mov.pred on, $pred_9;",
  uniform = "mov.b32 index, 5;",
  paired = "shr.u32 index, row, 4;",
  scattered = "and.b32 index, $noise_9, 127;",
}

-- Sets `at` to the thread's element, and returns the space as a modifier. "to_shared" is a generic
-- address of shared memory, and "in_shared" an address in that space.
local function locate(base, order, bytes, is_written)
  local is_local = base:find("local")
  local offset_bytes = is_written and (is_local and LOCAL_TABLE_BYTES or TABLE_BYTES) + 16 or 0
  local ptx = ".reg .b32 index; .reg .b64 at, mine; .reg .pred on; " .. ORDERS[order]
    .. (is_local and " and.b32 index, index, 15;" or "")
    .. (" mad.wide.u32 at, index, %d, %s; add.u64 at, at, %d;"):format(bytes, base, offset_bytes)
  return ptx, (base:gsub("^to_.*", ""):gsub("^in_", "."):gsub("fixed", "global"))
end

-- The number of elements, and the bytes in all, of a type such as "v2.f32" or "f16x2".
local function measure(type)
  local count = tonumber(type:match("^v(%d)")) or 1
  return count, count * tonumber(type:match("(%d+)x2$") or type:match("%d+$")) // (type:find("x2$") and 4 or 8)
end

local function list(prefix, count, first)
  local vector = patterns.vector(prefix, count, first)
  return count == 1 and vector:sub(2, -2) or vector
end

-- The widest plain load of `bytes` at `address`, into results from number `first` on.
local function read(space, address, bytes, first)
  local bits = math.min(8 * bytes, 64)
  local vector = bytes == 16 and ".v2" or ""
  return ("ld%s%s.b%d %s, [%s];"):format(space, vector, bits, list("#i" .. bits, (bytes + 7) // 8, first), address)
end

local forms = {}
local function add(words_of_name, ...)
  forms[#forms + 1] = { name = table.concat(words_of_name, " "), ptx = table.concat({ ... }, " ") }
end

local function load(name, type, kind, order, base)
  local count, bytes = measure(type)
  local address, space = locate(base, order, bytes)
  local before = ""
  for i = 0, order == "masked" and count - 1 or -1 do
    before = ("%smov.b%s #%s_%d, 9; "):format(before, kind:match("%d+"), kind, i)
  end
  add({ name .. space .. "." .. type, kind, order, base }, address, before, order == "masked" and "@on" or "",
    ("%s%s.%s %s, [at];"):format(name, space, type, list("#" .. kind, count)))
end

-- Clears all that forms write to, between barriers. In local memory that is the elements around `at`.
local function clear(base, bytes)
  local ptx = { "bar.sync 0;" }
  if base:find("local") then
    local space = base == "in_local" and ".local" or ""
    for i = -bytes, 2 * bytes - 1 do ptx[#ptx + 1] = ("st%s.b8 [at+%d], 0;"):format(space, i) end
  else
    ptx[2] = ("mad.wide.u32 mine, row, 64, %s;"):format((base:gsub("in_", "to_")))
    for i = 0, 48, 16 do ptx[#ptx + 1] = ("st.v4.b32 [mine+%d], {0, 0, 0, 0};"):format(TABLE_BYTES + i) end
  end
  return table.concat(ptx, " ") .. " bar.sync 0;"
end

-- The results are the element and its neighbour on each side.
local function store(name, type, kind, order, base)
  local count, bytes = measure(type)
  local address, space = locate(base, order, bytes, true)
  add({ name .. space .. "." .. type, kind, order, base }, address, clear(base, bytes),
    order == "masked" and "@on" or "", ("%s%s.%s [at], %s;"):format(name, space, type, list("$" .. kind, count)),
    "bar.sync 0;", read(space, "at", bytes, 0), read(space, "at+" .. -bytes, bytes, 2),
    read(space, "at+" .. bytes, bytes, 4))
end

local SHAPES = "{b8,b16,b32,b64,v2.b8,v2.b16,v2.b32,v2.b64,v4.b8,v4.b16,v4.b32}"
local TYPES = "{,v2.}{WHOLE,f32,f64}"
local DISTINCT = "contiguous,shifted,strided,reversed,permuted,masked"

local function each_access(access, lines)
  for name, type, order, base, kind in patterns.each(lines) do
    access(name, type, kind or patterns.kind(type:match("%w+$")), order, base)
  end
end

each_access(load, table.concat({
  "ld " .. SHAPES .. " {" .. DISTINCT .. ",uniform,paired,scattered} {in,to}_{global,shared,local,const}",
  "ld " .. TYPES .. " {contiguous,scattered} in_{global,shared,local,const}",
  "ld {,v2.,v4.}{s8,u8,s16,u16,s32,u32} {contiguous,strided,uniform} in_{global,shared,local} {i32,i64}",
  "ld{.volatile,.relaxed.gpu,.acquire.cta,.weak} {s8,b32,v2.b64} {contiguous,permuted} in_{global,shared}",
  "ld{.ca,.cg,.cs,.lu,.cv,.nc} {s8,b32,v4.b32} {contiguous,permuted} in_fixed",
  "ldu {s8,b32,v2.b64} uniform in_fixed",
}, "\n"))

each_access(store, table.concat({
  "st " .. SHAPES .. " {" .. DISTINCT .. "} {in,to}_{global,shared,local}",
  "st " .. SHAPES .. " {uniform,scattered} in_local",
  "st " .. TYPES .. " contiguous in_{global,shared,local}",
  "st {,v2.}{s8,u16,b32} {contiguous,strided} in_{global,shared,local} {i32,i64}",
  "st{.volatile,.relaxed.gpu,.release.cta,.weak} {s8,b32,v2.b64} {contiguous,permuted} in_{global,shared}",
  "st{.wb,.cg,.cs,.wt} {s8,b32,v4.b32} contiguous in_global",
}, "\n"))

for order, base in patterns.each("{contiguous,permuted} {in,to}_{global,shared}") do
  local address, space = locate(base, order, 16, true)
  local start = ("%s .reg .b128 old, b, c; bar.sync 0; mov.b128 old, {$few64_0, $few64_1};"):format(address)
    .. (" st%s.b128 [at], old; mov.b128 b, {$few64_4, $few64_1}; mov.b128 c, {$i64_0, $i64_1};"):format(space)
  for _, text in ipairs(patterns.expand([[
ld%s.b128 old, [at];
atom%s.exch.b128 old, [at], c;
atom%s.cas.b128 old, [at], b, c;]])) do
    add({ text:format(space):match("%S+"), order, base }, start, text:format(space),
      "mov.b128 {#i64_0, #i64_1}, old;", read(space, "at", 16, 2))
  end
end

-- `size` of the bytes come from the table, and the rest are zeros.
for level, bytes, size, order in patterns.each([[
ca {4,8,16} {all,0,3} {contiguous,strided,permuted}
cg 16 {all,0,3} {contiguous,strided,permuted}]]) do
  add({ "cp.async." .. level, bytes, size, order }, (locate("in_global", order, tonumber(bytes))),
    ("mad.wide.u32 mine, row, %s, in_shared; bar.sync 0;"):format(bytes),
    ("cp.async.%s.shared.global [mine+%d], [at], %s%s;")
      :format(level, TABLE_BYTES, bytes, size == "all" and "" or ", " .. size),
    "cp.async.wait_all;", read(".shared", "mine+" .. TABLE_BYTES, tonumber(bytes), 0))
end

-- Where threads share an element, the results are only what they leave in it, and the operands are
-- such that their order does not matter.
local function atomic(name, operation, type, order, base, kind)
  local count, bytes = measure(type)
  local is_shared = order == "uniform" or order == "paired" or order == "scattered"
  local address, space = locate(base, order, bytes, true)
  kind = kind or patterns.kind(type:match("%w+$"))
  local is_literal = tonumber(kind)
  local first = is_shared and "" or ("st%s%s.b%d [at], %s;"):format(space, type:match("^v%d") and ".v" .. count or "",
    8 * bytes // count, list("$" .. kind, count, count > 1 and 8 or 0))
  local sources = is_literal and kind or list("$" .. kind, count, count > 1 and 0 or 1)
  if operation == "cas" then sources = ("%s, $%s_2"):format(sources, kind) end
  local old = is_shared and "unused" or list("#i" .. 8 * bytes // count, count, 2)
  if name:find("^red") then old = nil end
  add({ ("%s%s.%s.%s"):format(name, space, operation, type), kind, order, base }, address, clear(base), first,
    is_shared and (".reg .b%d unused;"):format(8 * bytes) or "",
    ("%s%s.%s.%s %s[at], %s; bar.sync 0;"):format(name, space, operation, type, old and old .. ", " or "", sources),
    read(space, "at", bytes, 0))
end

local EVERYWHERE = " {in,to}_{global,shared}"
for name, operation, type, order, base, kind in patterns.each((([[
{atom,red} {BOOL} {b32,b64} {contiguous,permuted,uniform,scattered} @
{atom,red} add {s32,u32,u64} {contiguous,permuted,uniform,paired,scattered} @
{atom,red} {min,max} {s,u}{32,64} {contiguous,permuted,uniform,scattered} @
{atom,red} {inc,dec} u32 {contiguous,permuted} @
{atom,red} {add,inc,dec} u32 {uniform,paired,scattered} @ {1,10}
{atom,red} add {f32,f64} {contiguous,permuted} @
{atom,red} add.noftz {HALF,BFLOAT} {contiguous,permuted} @
{atom,red} add f32 {uniform,scattered} @ wholef32
{atom,red} add f64 {uniform,scattered} @ wholef64
{atom,red} add.noftz f16x2 {uniform,scattered} @ wholef16
{atom,red} add.noftz bf16x2 {paired,scattered} @ wholebf16
atom exch {b32,b64} {contiguous,permuted} @
atom cas {BITS} {contiguous,permuted} @
{atom,red} add {v2,v4}.f32 contiguous {in,to}_global
{atom,red} {add,min,max}.noftz {v2,v4}.{HALF,BFLOAT} contiguous in_global
{atom.acq_rel,atom.acquire,red.release,red.relaxed}.{cta,gpu,sys} add u32 {contiguous,uniform} in_{global,shared}
]]):gsub(" @", EVERYWHERE))) do
  atomic(name, operation, type, order, base, kind)
end

-- Lanes that add to one element get the old values in some order, whose sum is the same.
for base in patterns.each(EVERYWHERE) do
  local address, space = locate(base, "paired", 4, true)
  add({ "atom" .. space .. ".add.u32 tickets", base }, address, clear(base),
    ("atom%s.add.u32 index, [at], 3; redux.sync.add.u32 #i32_0, index, -1;"):format(space))
end

for space, base in patterns.each("{global,shared,local,const} to_{global,shared,local,const}") do
  add({ "isspacep." .. space, base }, ("isspacep.%s #pred_0, %s;"):format(space, base))
end
for space in patterns.each("{global,shared,local,const}") do
  add({ "cvta." .. space .. ".u64" }, (locate("in_" .. space, "strided", 4)),
    ("cvta.%s.u64 at, at; ld.b32 #i32_0, [at];"):format(space))
end
add({ "createpolicy.fractional.L2::evict_last.b64" }, (locate("in_global", "contiguous", 4)),
  "createpolicy.fractional.L2::evict_last.b64 mine, 1.0; ld.global.L2::cache_hint.b32 #i32_0, [at], mine;")

return { name = "memory", rows = ROWS, forms = forms, declarations = DECLARATIONS, prologue = PROLOGUE,
  is_slow_to_guard = true }
