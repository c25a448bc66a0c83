-- The instructions that only compute, in every type and modifier that sm_90 has.
--
-- An operand is a literal, a kind of operands.lua, or a capital: T is the instruction's last type,
-- D its first, and W twice as wide as T. [a b] is a vector, and `row` holds the thread's number.
local patterns = require("tests.forms.patterns")

local LINES = [==[
-- Integers
{add,sub,mul.lo,mul.hi,div,rem,min,max}.{INTEGER} T, T, T
{add,sub}.sat.s32 T, T, T
{add,min,max}.{s,u}16x2 T, T, T
{min,max}.relu.{s32,s16x2} T, T, T
{mad.lo,mad.hi,sad}.{INTEGER} T, T, T, T
mul.wide.{s,u}{16,32} W, T, T
mad.wide.{s,u}{16,32} W, T, T, W
mul24.{lo,hi}.{s,u}32 T, T, T
mad24.{lo,hi}.{s,u}32 T, T, T, T
{mad,mad24}.hi.sat.s32 T, T, T, T
{abs,neg}.{SIGNED} T, T
dp4a.{s,u}32.{s,u}32 i32, i8x4, i8x4, i32
dp2a.{lo,hi}.{s,u}32.{s,u}32 i32, i16x2, i8x4, i32
-- Carries
{add,sub}.cc.{s32,u32} T, T, T; {addc,subc}.u32 T, 0, 0
{add,sub}.cc.{s64,u64} T, T, T; {addc,subc}.u64 T, 0, 0
add.cc.u32 T, T, T; addc.cc.{s,u}{32,64} T, T, T; addc.u32 T, T, T
sub.cc.u32 T, T, T; subc.cc.{s,u}{32,64} T, T, T; subc.u32 T, T, T
mad.{lo,hi}.cc.{s,u}{32,64} T, T, T, T; addc.u32 T, 0, 0
add.cc.u32 T, T, T; madc.{lo,hi}{,.cc}.{s,u}{32,64} T, T, T, T; addc.u32 T, 0, 0
-- Bits
{BOOL}.{BITS} T, T, T
{not,cnot}.{BITS} T, T
{BOOL}.pred T, {,!}T, {,!}T
{not,mov}.pred T, {,!}T
{popc,clz}.{b32,b64} i32, T
brev.{b32,b64} T, T
bfind{,.shiftamt}.{s,u}{32,64} i32, T
fns.b32 T, T, lane, step
{shl,shr}.{BITS} T, T, {count,i32}
shr.{INTEGER} T, T, {count,i32}
shf.{l,r}.{clamp,wrap}.b32 T, T, T, {count,i32}
szext.{clamp,wrap}.{s,u}32 T, T, {count,i32}
bmsk.{clamp,wrap}.b32 T, count, {count,i32}
bfe.{s,u}{32,64} T, T, count, count
bfi.{b32,b64} T, T, T, count, count
prmt.b32{,.f4e,.b4e,.rc8,.ecl,.ecr,.rc16} T, noise, noise, noise
lop3.b32 T, T, T, T, {0,1,2,4,8,16,32,64,128,0x1e,0x96,0xca,0xe8,0xfe,0xff}
lop3.{and,or}.b32 T|pred, T, T, T, {0x80,0x96}, pred
-- Moves and choices
mov.{BITS,INTEGER,f32,f64} T, T
mov.b16 T, [i8 i8]
mov.b16 [i8 i8], T
mov.b32 T, {[i16 i16],[i8 i8 i8 i8]}
mov.b32 {[i16 i16],[_ i16],[i16 _],[i8 i8 i8 i8]}, T
mov.b64 T, {[i32 i32],[i16 i16 i16 i16],[i32 7]}
mov.b64 {[i32 i32],[_ i32],[i32 _],[i16 i16 i16 i16]}, T
selp.{BITS,INTEGER,f32,f64} T, T, T, {,!}pred
slct.{BITS,INTEGER,f32,f64}.s32 D, D, D, T
slct{,.ftz}.{BITS,INTEGER,f32,f64}.f32 D, D, D, T
-- Floats
{add,sub,mul}{,.rn,.rz,.rm,.rp}{,.ftz}{,.sat}.f32 T, T, T
{add,sub,mul}{,.rn,.rz,.rm,.rp}.f64 T, T, T
{fma,mad}.{ROUND}{,.ftz}{,.sat}.f32 T, T, T, T
{fma,mad}.{ROUND}.f64 T, T, T, T
div.{ROUND}{.f32,.ftz.f32,.f64} T, T, T
{sqrt,rcp}.{ROUND}{.f32,.ftz.f32,.f64} T, T
rcp.{ROUND}.ftz.f64 T, T
{abs,neg}{,.ftz}.{f32,HALF} T, T
{abs,neg}.{f64,BFLOAT} T, T
{min,max}{,.ftz}{,.NaN}{,.xorsign.abs}.{f32,HALF} T, T, T
{min,max}{,.NaN}{,.xorsign.abs}.{BFLOAT} T, T, T
{min,max}.f64 T, T, T
copysign.{f32,f64} T, T, T
testp.{finite,infinite,number,notanumber,normal,subnormal}.{f32,f64} pred, T
{add,sub,mul}{,.rn}{,.ftz}{,.sat}.{HALF} T, T, T
{add,sub,mul}{,.rn}.{BFLOAT} T, T, T
fma.rn{,.ftz}{,.sat,.relu}.{HALF} T, T, T, T
fma.rn{,.relu}.{BFLOAT} T, T, T, T
-- Approximations
{sin,cos,lg2,ex2,rcp,sqrt,rsqrt}.approx{,.ftz}.f32 T, T
div.{approx,full}{,.ftz}.f32 T, T, T
{rcp.approx.ftz,rsqrt.approx,rsqrt.approx.ftz}.f64 T, T
tanh.approx.{f32,HALF,BFLOAT} T, T
ex2.approx.{HALF} T, T
ex2.approx.ftz.{BFLOAT} T, T
-- Comparisons
setp.{eq,ne}.{BITS} pred{,|pred}, T, T
setp.{eq,ne}.{BOOL}.{BITS} pred|pred, T, T, {,!}pred
setp.{ORDER}.{INTEGER} pred{,|pred}, T, T
setp.{ORDER}.{BOOL}.{INTEGER} pred|pred, T, T, {,!}pred
setp.{lo,ls,hi,hs}.{UNSIGNED} pred{,|pred}, T, T
setp.{lo,ls,hi,hs}.{BOOL}.{UNSIGNED} pred, T, T, pred
setp.{COMPARE}.{f32,ftz.f32,f64} pred{,|pred}, T, T
setp.{COMPARE}.{BOOL}.{f32,ftz.f32,f64} pred|pred, T, T, {,!}pred
setp.{COMPARE}.{f16,ftz.f16,bf16} pred, T, T
setp.{COMPARE}.{BOOL}.{f16,ftz.f16,bf16} pred, T, T, pred
setp.{COMPARE}.{f16x2,ftz.f16x2,bf16x2} pred|pred, T, T
setp.{COMPARE}.{BOOL}.{f16x2,ftz.f16x2,bf16x2} pred|pred, T, T, !pred
set.{eq,ne}.{u32,s32,f32,f16,bf16}.{BITS} D, T, T
set.{ORDER}.{u32,s32,f32,f16,bf16}.{INTEGER} D, T, T
set.{lo,ls,hi,hs}.{u32,s32,f32,f16,bf16}.{UNSIGNED} D, T, T
set.{COMPARE}.{u32,s32,f32,f16,bf16}.{f32,f64} D, T, T
set.{COMPARE}.ftz.{u32,s32,f32,f16}.f32 D, T, T
set.{COMPARE}{,.ftz}.{u16,s16,u32,s32,f16}.f16 D, T, T
set.{COMPARE}.{u16,s16,u32,s32,bf16}.bf16 D, T, T
set.{COMPARE}.bf16.f16 D, T, T
set.{COMPARE}{,.ftz}.{u32,s32,f16x2}.f16x2 D, T, T
set.{COMPARE}.{u32,s32,bf16x2}.bf16x2 D, T, T
set.{lt,ne}.{BOOL}.{u32,s32,f32,f16,bf16}.{INTEGER,f32,f64} D, T, T, pred
set.{ge,ltu}.{BOOL}.{u16.f16,f16.f16,s32.bf16,u32.f16x2,f16x2.f16x2,bf16x2.bf16x2} D, T, T, {,!}pred
-- Conversions between integers, where .sat needs a source that may not fit
cvt.{WHOLE}.{WHOLE} D, T
cvt.sat.{u8,u16,u32,u64}.{s8,SIGNED} D, T
cvt.sat.{s8.u8,s16.u16,s32.u32,s64.u64} D, T
cvt.sat.{s8.s16,s8.u16,u8.u16} D, T
cvt.sat.{s8,s16}.{s,u}{32,64} D, T
cvt.sat.{u8,u16}.u{32,64} D, T
cvt.sat.{s32.s64,s32.u64,u32.u64} D, T
cvt.pack.sat.{s,u}16.s32 i32, T, T
cvt.pack.sat.{s,u}{8,4,2}.s32.b32 i32, T, T, T
-- between integers and floats
cvt.{ROUND}{,.sat}.{f16,f32,f64}.{WHOLE} D, T
cvt.{ROUND}.ftz{,.sat}.f32.{WHOLE} D, T
cvt.{ROUND}.bf16.{INTEGER} D, T
cvt.{ROUNDI}{,.sat}.{WHOLE}.{f16,f64} D, T
cvt.{ROUNDI}{,.ftz}{,.sat}.{WHOLE}.f32 D, T
cvt.{ROUNDI}.{INTEGER}.bf16 D, T
-- between floats
cvt{,.rni,.rzi,.rmi,.rpi}{,.sat}.{f16.f16,f32.f32,ftz.f32.f32,f64.f64} D, T
cvt{,.rni,.rzi,.rmi,.rpi}.bf16.bf16 D, T
cvt{,.ftz}{,.sat}.{f32.f16,f64.f32} D, T
cvt{,.sat}.f64.f16 D, T
cvt{,.rn,.rz,.rm,.rp}.{f32,ftz.f32,f64}.bf16 D, T
cvt.{ROUND}{,.ftz}{,.sat}.{f16.f32,f32.f64} D, T
cvt.{ROUND}.{f16.f64,sat.f16.f64,bf16.f32,ftz.bf16.f32,bf16.f64} D, T
cvt{,.rn,.rz,.rm,.rp}.{f16.bf16,bf16.f16} D, T
cvt.{rn,rz}{.relu,.satfinite,.relu.satfinite}.{f16,bf16}.f32 D, T
cvt.{rn,rz}{,.relu}{,.satfinite}.{f16x2,bf16x2}.f32 D, T, T
cvt.{rna,rna.satfinite,rn,rz,rn.relu,rz.relu}.tf32.f32 D, T
cvt.rn.satfinite{,.relu}.{e4m3x2,e5m2x2}.f32 D, T, T
cvt.rn.satfinite{,.relu}.{e4m3x2,e5m2x2}.f16x2 D, T
cvt.rn{,.relu}.f16x2.{e4m3x2,e5m2x2} D, T
-- in registers that are wider than their types, or just a byte
cvt.{s,u}{8,16,32}.{s,u}{8,16,32} {i32,i64}, {i32,i64}
cvt.sat.{s,u}{8,16}.s32 {i32,i64}, {i32,i64}
cvt.rzi.{s,u}{8,16,32}.{f16,f32,f64} i64, T
cvt.rni.{s,u}{8,16}.{f16,f32,f64} i32, T
cvt.rn.{f16,f32,f64}.{s,u}{8,16,32} D, i64
cvt.{s,u}32.{s,u}8 D, i8
cvt.{s,u}8.{s,u}32 i8, T
-- Video
v{add,sub,avrg,absdiff,min,max}2.{s,u}32.{s,u}32.{s,u}32{,.sat,.add} i32, i16x2, i16x2, i32
v{add,sub,avrg,absdiff,min,max}4.{s,u}32.{s,u}32.{s,u}32{,.sat,.add} i32, i8x4, i8x4, i32
vset2.{s,u}32.{s,u}32.{ORDER}{,.add} i32, i16x2, i16x2, i32
vset4.{s,u}32.{s,u}32.{ORDER}{,.add} i32, i8x4, i8x4, i32
-- Literals
{add,mul.lo,mul.hi,div,rem,min}.{INTEGER} T, T, {1,8,-1,-7}
{sub,div,max}.{INTEGER} T, -100, T
mul.wide.{s,u}{16,32} W, T, {4,-12}
mad.lo.{s32,s64} T, T, {3,T}, -5
{BOOL}.{BITS} T, T, {0xff,-16}
{shl.b,shr.u,shr.s}{16,32,64} T, T, {0,1,15,31,32,64}
shl.{BITS} T, 1, count
shf.{l,r}.wrap.b32 T, T, T, {0,7,32}
bfe.{s,u}{32,64} T, T, {0,28}, {0,8}
bfi.{b32,b64} T, T, T, 28, 8
prmt.b32 T, T, {T,0}, {0x3210,0x0123,0x7531,0x9c80}
selp.{BITS,s32} T, {T,-1}, 0, pred
setp.{lt,ge,eq}.{INTEGER} pred, T, {0,-1}
{add,mul,div.rn,max}.f32 T, T, {0f80000000,0f3F000000,0f00000001,1.5}
{add,mul,div.rn,max}.f64 T, T, {0d8000000000000000,0d3FE0000000000000,1.5}
{sub,div.rn}.{f32,f64} T, 1.0, T
fma.rn.{f32,f64} T, T, {T,-2.0}, 0.5
setp.{gt,leu}.{f32,f64} pred, T, 0.0
{mov.pred T,mov.s16 T,mov.u32 T,mov.b64 T,cvt.rn.f32.s32 D}, {0,1,-1}
-- Values that rise with the thread's number, and wrap around within a warp
{add,sub,mul.lo,mul.hi,div,rem,min,max}.{s,u}32 T, {row,ramp}, {row,ramp,5,-3}
{mul.wide.s32 W,mul.wide.u32 W,shl.b32 T,shr.s32 T,shr.u32 T,and.b32 T,or.b32 T}, {row,ramp}, {4,31}
cvt.{s64.s32,u64.u32,s64.u32,u64.s32,u16.u32,s32.s8,rn.f32.s32} D, {row,ramp}
setp.{ORDER}.{s,u}32 pred, {row,ramp}, {row,77}
]==]

local function types_of(name)
  local types = {}
  for word in name:gmatch("[^.]+") do
    if word:find("^[bt]?[busf]%d[%dx]*$") or word:find("^e%dm") or word == "pred" then types[#types + 1] = word end
  end
  local last = types[#types]
  return { D = types[1], T = last, W = last:gsub("%d+", function(bits) return 2 * tonumber(bits) end) }
end

local function form_of(line)
  local counts, statements = { ["#"] = 0, ["$"] = 0 }, {}
  for name, results, sources in line:gmatch("([^%s;]+) ([^,]+)(,[^;]+)") do
    local types = types_of(name)
    local function registers(text, mark)
      return (text:gsub("%f[%w]%a%w*", function(word)
        if word == "row" or word == "ramp" then return word end
        counts[mark] = counts[mark] + 1
        return ("%s%s_%d"):format(mark, patterns.kind(types[word] or word), counts[mark] - 1)
      end):gsub("%[(.-)%]", function(items) return "{" .. items:gsub(" ", ", ") .. "}" end))
    end
    statements[#statements + 1] = ("%s %s%s;"):format(name, registers(results, "#"), registers(sources, "$"))
  end
  local ptx = table.concat(statements, " ")
  return { name = ptx:gsub("[#$](%w+)_%d+", "%1"):sub(1, -2), ptx = ptx }
end

local forms = {}
for i, line in ipairs(patterns.expand(LINES)) do forms[i] = form_of(line) end

return { name = "computing", rows = 448, forms = forms, is_pure = true }
