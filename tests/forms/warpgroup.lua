-- wgmma in every type and width, dense and sparse, with its operands in every layout. The tile is all
-- whole numbers, so any descriptor that stays inside it gives exact sums.
local operands = require("tests.forms.operands")
local patterns = require("tests.forms.patterns")

local DECLARATIONS = [[
const int TILE_WORDS = 11 * 1024, CHOICES = 128;
__shared__ __align__(1024) unsigned tile[TILE_WORDS];
__shared__ unsigned choices[CHOICES];
__device__ __noinline__ void fill(unsigned word) {
  __syncthreads();
  choices[threadIdx.x] = word;
  __syncthreads();
  for (unsigned i = threadIdx.x; i < TILE_WORDS; i += CHOICES) tile[i] = choices[i * i * 0x9e3779b1 >> 25];
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
}]]

local DEPTHS = { f16 = 16, bf16 = 16, tf32 = 8, b1 = 256 }

local function kind_of(type)
  return type:find("^[bus]%d") and "noise" or "whole" .. type:gsub("tf32", "f32")
end

local forms = {}

-- `swizzle` is the descriptor's code: none, and then 128, 64 and 32 bytes.
local function descriptor(draw, swizzle)
  local rows_bytes = swizzle == 0 and 128 or 2048 >> swizzle
  local leading = swizzle == 0 and 16 * draw(100) or rows_bytes * draw(3)
  local base = swizzle > 0 and draw({ 0, 0, draw(8) }) or 0
  local start = swizzle == 0 and 16 * draw(64) or 1024 * draw(3) + 128 * base + (swizzle == 1 and 32 * draw(3) or 0)
  return ("0x%x"):format(swizzle << 62 | base << 49 | (rows_bytes + draw(2) * (1024 - rows_bytes)) >> 4 << 32
    | leading >> 4 << 16 | start >> 4)
end

local function add(case)
  local draw = operands.stream(#forms, 7)
  local d, a, b = case.d, case.a, case.b
  local n, is_half = case.n or draw({ 8, 16, 24, 32, 48 }), a:find("f16") ~= nil
  local count = n // (d == "f16" and 4 or 2)
  local name = ("wgmma.mma_async%s.sync.aligned.m64n%dk%d.%s.%s.%s%s"):format(case.is_sparse and ".sp" or "", n,
    (DEPTHS[a] or 32) * (case.is_sparse and 2 or 1), d, a, b, case.modifier or "")
  local list = { patterns.vector("sum", count), case.in_registers and patterns.vector("a", 4) or "of_a", "of_b" }
  if case.is_sparse then
    list[4], list[5] = "%4", DEPTHS[a] and draw(2) or 0
  end
  list[#list + 1] = draw({ "1", "1", "0", "keeps", "drops" })
  if d ~= "s32" then list[#list + 1] = draw({ 1, 1, -1 }) .. ", " .. draw({ 1, 1, -1 }) end
  if is_half and not case.in_registers then list[#list + 1] = case.a_across or 0 end
  if is_half then list[#list + 1] = case.b_across or 0 end

  local of_a, of_b = descriptor(draw, case.swizzle or draw(4)), descriptor(draw, case.swizzle or draw(4))
  local ptx = { ("{ .reg .b32 sum_<%d>, a_<4>; .reg .b64 of_a, of_b, wide; .reg .pred keeps, drops;"):format(count),
    "setp.ne.b64 keeps, %1, 0; setp.eq.b64 drops, %1, 0;",
    ("add.u64 of_a, %%1, %s; add.u64 of_b, %%1, %s;"):format(of_a, of_b) }
  for i = 0, 3 do ptx[#ptx + 1] = ("ld.shared.b32 a_%d, [%%2+%d];"):format(i, 512 * i) end
  for i = 0, count - 1 do ptx[#ptx + 1] = ("shfl.sync.bfly.b32 sum_%d, %%3, %d, 31, -1;"):format(i, i * 7 % 32) end
  ptx[#ptx + 1] = ("wgmma.fence.sync.aligned; %s %s; wgmma.commit_group.sync.aligned;"):format(name,
    table.concat(list, ", ")) .. "wgmma.wait_group.sync.aligned 0; mov.u64 %0, 0;"
  for i = 0, count - 1 do
    ptx[#ptx + 1] = ("cvt.u64.u32 wide, sum_%d; mad.lo.u64 %%0, %%0, 1000003, wide;"):format(i)
  end
  forms[#forms + 1] = {
    name = ("%s %s %s %s"):format(name, table.concat(list, " ", 2), of_a, of_b),
    cuda = ([[fill($%s_0); unsigned long long hash; const unsigned start = __cvta_generic_to_shared(tile);
      asm volatile("%s }" : "=l"(hash) : "l"(start / 16ull & 0x3fff), "r"(start + 4 * row), "r"($%s_1), "r"($%s_2)
                   : "memory"); #i64_0 = hash;]]):format(kind_of(a), table.concat(ptx, " "),
      d == "s32" and "i32" or kind_of(d), a == "tf32" and "halves" or "places"),
  }
end

for d, a, b, modifier in patterns.each([[
{f16,f32} f16 f16
f32 bf16 bf16
f32 tf32 tf32
{f16,f32} {e4m3,e5m2} {e4m3,e5m2}
s32 {s8,u8} {s8,u8} {,.satfinite}
s32 b1 b1 .and.popc]]) do
  for choice = 0, a == "b1" and 1 or 3 do
    add({ d = d, a = a, b = b, modifier = modifier, in_registers = choice & 1 == 1, is_sparse = choice > 1 })
  end
end
for choice = 0, 31 do
  add({ d = "f32", a = "f16", b = "f16", n = 88, swizzle = choice & 3, a_across = choice >> 2 & 1,
    b_across = choice >> 3 & 1, is_sparse = choice > 15 })
end
for n = 56, 256, 40 do add({ d = "f32", a = "bf16", b = "bf16", n = n, b_across = n // 8 % 2 }) end

return { name = "warpgroup", rows = 128, forms = forms, declarations = DECLARATIONS, flags = "-arch=sm_90a",
  is_slow_to_guard = true }
