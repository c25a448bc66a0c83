-- Makes kernels from a seed: every listed instruction form on awkward operands, and then a random
-- program with branches, loops and shuffles.
local gpu = require("cush")

local generate = {}

local THREADS, STATEMENTS = 512, 40

-- An instruction, and the sizes of its result and operands: h 16 bits, r 32, l 64, p a predicate,
-- and s a small number. Each {a,b} multiplies the line.
local FORMS = [[
{add,sub,mul.lo,mul.hi,div,rem,min,max}.{s,u}16 hhh
{add,sub,mul.lo,mul.hi,div,rem,min,max,mul24.lo,mul24.hi}.{s,u}32 rrr
{add,sub,mul.lo,mul.hi,div,rem,min,max}.{s,u}64 lll
{add.sat.s32,sub.sat.s32,max.relu.s32,add.s16x2,min.s16x2,max.u16x2,and.b32,or.b32,xor.b32} rrr
{mad.lo.s32,mad.hi.s32,mad.hi.u32,mad.hi.sat.s32,mad24.lo.s32,mad24.hi.u32,sad.s32,sad.u32} rrrr
{dp4a,dp2a.lo,dp2a.hi}.{s32.u32,u32.s32} rrrr
prmt.b32{,.f4e,.b4e,.rc8,.ecl,.ecr,.rc16} rrrr
{vabsdiff4.u32.u32.u32,vabsdiff4.s32.s32.s32.add,vadd2.s32.s32.s32.sat,vsub4.u32.u32.u32.sat} rrrr
{vavrg4.s32.s32.s32,vmin2.s32.s32.s32,vset4.s32.s32.lt} rrrr
mul.wide.{s,u}32 lrr
mul.wide.{s,u}16 rhh
{abs.s32,neg.s32,not.b32,cnot.b32,popc.b32,clz.b32,brev.b32,bfind.s32,bfind.u32,bfind.shiftamt.u32} rr
{popc.b64,clz.b64,bfind.s64} rl
{shl.b,shr.u,shr.s}16 hhs
{shl.b32,shr.u32,shr.s32,szext.clamp.s32,szext.wrap.u32} rrs
{shl.b,shr.u,shr.s}64 lls
bmsk.{clamp,wrap}.b32 rss
shf.{l,r}.{clamp,wrap}.b32 rrrs
bfe.{s,u}32 rrss
bfe.{s,u}64 llss
bfi.b32 rrrss
{add,sub,mul,div}.{rn,rz,rm,rp}{,.ftz}.f32 rrr
{add,sub,mul,div}.{rn,rz,rm,rp}.f64 lll
{add.rn.sat,mul.rn.sat,min,max,min.NaN,max.ftz,min.xorsign.abs,copysign}.f32 rrr
{min,max,copysign}.f64 lll
fma.{rn,rz,rm,rp}{,.ftz}.f32 rrrr
fma.{rn,rz,rm,rp}.f64 llll
{sqrt,rcp}.{rn,rz,rm,rp}.f32 rr
{sqrt,rcp}.{rn,rz,rp}.f64 ll
{abs,neg}{,.ftz}.f32 rr
{abs,neg}.f64 ll
{add.rn,sub.rn,mul.rn,min,max,max.NaN}.{f16,bf16} hhh
{add.rn.ftz,mul.rn.sat,min}.f16x2 rrr
fma.rn{,.relu}.{f16x2,bf16x2} rrrr
{abs,neg}.{f16,bf16} hh
setp.{eq,ne,lt,ge,ltu,neu,nan}.f32 prr
setp.{le,gtu}.f64 pll
setp.{lt.s32,ge.u32,gt.ftz.f32} prr
setp.{lt.s16,gt.u16,le.f16,equ.bf16} phh
set.{lt.f16x2.f16x2,ge.u32.f32,eq.u32.s32} rrr
testp.{finite,normal,subnormal,notanumber}.f32 pr
cvt.{rni,rzi,rmi,rpi}.{s32,u32,f32}.f32 rr
cvt.{rni,rzi}.{s64,u64}.f32 lr
cvt.{rni,rzi}.{s32,u32}.f64 rl
cvt.{rni,rzi,rmi}.{s64,u64,f64}.f64 ll
cvt.rzi.{s16,u16}.f32 hr
cvt.rni.{s32,u32}.{f16,bf16} rh
cvt.{rn,rz,rm,rp}.f32.{s32,u32} rr
cvt.{rn,rz,rm,rp}.f32.{s64,u64,f64} rl
cvt.{rn,rz,rm,rp}.f64.{s64,u64} ll
cvt.{rn,rz,rm,rp}.{f16,bf16}.{f32,s32} hr
cvt.rn.{f16,bf16}.f64 hl
cvt.rn{,.relu,.satfinite}.{f16x2,bf16x2}.f32 rrr
cvt.rn.satfinite.{e4m3x2,e5m2x2}.f32 hrr
{cvt.rn.f16x2.e4m3x2,cvt.rn.f16x2.e5m2x2,cvt.f32.f16,cvt.f32.bf16,cvt.s32.s16} rh
{cvt.f64.f32,cvt.s64.s32,cvt.rn.f64.s32} lr
{cvt.sat.f32.f32,cvt.sat.s8.s32,cvt.sat.u16.s32,cvt.sat.u32.s32,cvt.s32.s8} rr
]]

local function expand(pattern, into)
  local before, choices, after = pattern:match("^(.-){(.-)}(.*)$")
  if not before then return table.insert(into, pattern) end
  for choice in (choices .. ","):gmatch("(.-),") do expand(before .. choice .. after, into) end
end

local forms = {}
for line in FORMS:gmatch("[^\n]+") do expand(line, forms) end

local TYPES = { h = "unsigned short", r = "unsigned", l = "unsigned long long", p = "unsigned", s = "unsigned" }
local INPUTS = { h = "h[%d]", r = "r[%d]", l = "l[%d]", s = "(r[%d] >> 3) %% 70" }

local function instruction(row, form)
  local name, sizes = form:match("(%S+) (%a+)")
  local result, operands, inputs = sizes:sub(1, 1), {}, {}
  for i = 2, #sizes do
    local size = sizes:sub(i, i)
    operands[i - 1] = "%" .. i - 1
    inputs[i - 1] = ('"%s"(%s)'):format(size == "s" and "r" or size, INPUTS[size]:format(i - 2))
  end
  local text = result == "p" and "{.reg .pred p; %s p, %s; selp.u32 %%0, 1, 0, p;}" or "%s %%0, %s;"
  return ('{ %s v; asm("%s" : "=%s"(v) : %s); out[%d * %d + t] = v; }'):format(TYPES[result],
    text:format(name, table.concat(operands, ", ")), result == "p" and "r" or result, table.concat(inputs, ", "), row, THREADS)
end

local TEMPLATES = {
  "r[A] = r[B] * r[C] + (r[A] >> (r[B] & 31));", "if (r[A] & 4) r[B] ^= r[C] + 1; else r[C] -= r[A];",
  "for (unsigned k = r[A] % 7; k; k--) r[B] = r[B] * 3 + r[C];", "r[A] += __shfl_xor_sync(~0u, r[B], 1 + C);",
  "l[A] = (unsigned __int128)l[B] * l[C] >> (r[A] & 63);", "r[A] ^= __ballot_sync(~0u, r[B] & 1);",
  "r[A] += l[B] / (r[C] | 1);", "r[A] ^= __float_as_uint(float(r[B] % 999) * float(r[C] % 77) + 0.1f * (r[A] & 255));",
  "switch (r[A] % 4) { case 0: r[B]++; case 1: r[C] = ~r[B]; break; default: l[A] += r[C]; }",
  "s[t] = r[A]; __syncthreads(); r[B] += s[r[C] % blockDim.x]; __syncthreads();",
}

local function source(seed)
  math.randomseed(seed)
  local lines = { ([[__global__ void k(unsigned long long *out, const unsigned long long *in) {
    __shared__ unsigned s[%d];
    int t = threadIdx.x;
    unsigned long long l[4]; unsigned r[4]; unsigned short h[4];
    for (int k = 0; k < 4; k++) l[k] = in[12 * t + k], r[k] = in[12 * t + 4 + k], h[k] = in[12 * t + 8 + k];]]):format(THREADS) }
  for row, form in ipairs(forms) do lines[#lines + 1] = instruction(row - 1, form) end
  for _ = 1, STATEMENTS do
    local picks = { A = math.random(0, 3), B = math.random(0, 3), C = math.random(0, 3) }
    lines[#lines + 1] = TEMPLATES[math.random(#TEMPLATES)]:gsub("[ABC]", picks)
  end
  lines[#lines + 1] = ("out[%d * %d + t] = l[0] + l[1] + l[2] + l[3] + r[0] + r[1] + r[2] + r[3];\n}"):format(#forms, THREADS)
  return table.concat(lines, "\n")
end

-- Zeros, ones, extremes, subnormals, infinities and NaNs, as integers and as floats of this width.
local function awkward(bits, fraction_bits)
  local sign, unit = 1 << bits - 1, 1 << fraction_bits
  local infinity = sign - unit
  local one = (infinity >> 1) & ~(unit - 1)
  local edges = { 0, 1, 2, sign - 1, unit, unit - 1, infinity, infinity - 1, infinity + 5, one, one + 1, one + unit + unit // 4 }
  local kind = math.random(4)
  if kind == 1 then return math.random(0) & (2 * sign - 1) end
  local near_one = one + math.random(-9, 14) * unit + (math.random(0) & unit - 1)
  return (kind == 2 and near_one or edges[math.random(#edges)]) | math.random(0, 1) * sign
end

local function inputs(seed)
  math.randomseed(seed, 1)
  local values = {}
  for i = 0, 12 * THREADS - 1 do
    local width = i % 12 // 4
    values[i + 1] = width == 0 and awkward(64, 52) or width == 1 and awkward(32, 23) or awkward(16, i % 24 < 12 and 10 or 7)
  end
  return values
end

function generate.run(seed, check)
  local out = gpu.zeros((#forms + 1) * THREADS, "u64")
  local k = gpu.kernel(source(seed), { flags = { "--fmad=false" } })
  -- Dividing by zero is a finding, and has a result all the same.
  local ok, report = pcall(k({ 1, THREADS, check = check }), out, gpu.array(inputs(seed), "u64"))
  for _, finding in ipairs(ok and {} or report.findings or error(report)) do
    assert(finding.kind == "division-by-zero", tostring(finding))
  end
  return out:bytes()
end

-- Which operand's payload a 64-bit NaN takes depends on the order that the assembler picks, and a
-- quotient by zero is unspecified.
local function is_unspecified(form, operands, a, b)
  local function is_nan(bits) return bits & math.maxinteger > 0x7FF << 52 end
  if form:find("^[dr][ie][vm]%.[su]") then return operands[2] == 0 end
  return form:find("f64.* l") and not form:find("[su]64%.f64") and is_nan(a) and is_nan(b)
end

-- Lists the first difference for each instruction.
function generate.differences(seed, first, second)
  local values, found = inputs(seed), {}
  for row = 0, #forms do
    local form = forms[row + 1] or "the random program r"
    for t = 0, THREADS - 1 do
      local at = 8 * (row * THREADS + t) + 1
      local a, b = ("<j"):unpack(first, at), ("<j"):unpack(second, at)
      local operands = {}
      for size in (a == b and "" or form:match("%a(%a*)$")):gmatch(".") do
        operands[#operands + 1] = values[12 * t + ({ l = 0, r = 4, s = 4, h = 8 })[size] + #operands + 1]
      end
      if a ~= b and not is_unspecified(form, operands, a, b) then
        local shown = ("%x "):rep(#operands):format(table.unpack(operands))
        found[#found + 1] = ("%s: %sgives %x, not %x"):format(form, shown, b, a)
        break
      end
    end
  end
  return found
end

return generate
