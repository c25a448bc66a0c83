-- The instructions through which lanes exchange values: whole warps, halves, and every other lane.
local patterns = require("tests.forms.patterns")

local PROLOGUE = [[
  asm volatile(".reg .b32 halves, alternate; mov.b32 halves, %0; mov.b32 alternate, %1;"
               :: "r"(0xffffu << (row & 16)), "r"(0x55555555u << (row & 1)));]]

local LINES = [[
shfl.sync.{idx,bfly,down}.b32 #i32_0|#pred_1, $noise_0, {0,1,5,16,31,$lane_1,$count_1}, {31,0x101f,0x181f,11}, -1;
shfl.sync.up.b32 #i32_0|#pred_1, $noise_0, {0,1,5,16,31,$lane_1,$count_1}, {0,0x1000,0x1800,11}, -1;
shfl.sync.{idx,bfly,down,up}.b32 #i32_0, $noise_0, $lane_1, {$lane_2,$noise_2}, -1;
shfl.sync.{idx,bfly,down}.b32 #i32_0|#pred_1, $noise_0, {3,8}, 0x101f, halves;
shfl.sync.{bfly,down}.b32 #i32_0, $noise_0, {2,12}, 31, alternate;
mov.b32 #i32_0, $noise_0; shfl.sync.{idx,bfly,down}.b32 #i32_0, #i32_0, {3,$lane_1}, 31, -1;
mov.b32 #i32_0, $lane_1; shfl.sync.{idx,bfly,down}.b32 #i32_0, $noise_0, #i32_0, 31, -1;
shfl.sync.{idx,bfly,down}.b32 #i32_0, {row,7}, 3, 31, -1;
vote.sync.{all,any,uni}.pred #pred_0, {,!}$ballot_0, {-1,halves,alternate};
vote.sync.ballot.b32 #i32_0, {,!}$ballot_0, {-1,halves,alternate};
match.any.sync.b32 #i32_0, $few32_0, {-1,halves,alternate};
match.any.sync.b64 #i32_0, $few64_0, {-1,halves,alternate};
match.all.sync.b32 #i32_0{,|#pred_1}, $few32_0, {-1,halves,alternate};
match.all.sync.b64 #i32_0{,|#pred_1}, $few64_0, {-1,halves,alternate};
redux.sync.{add,min,max}.{s,u}32 #i32_0, {$noise_0,$few32_0,row}, {-1,halves,alternate};
redux.sync.{BOOL}.b32 #i32_0, {$i32_0,$few32_0}, {-1,halves,alternate};
mov.b32 #i32_0, 9; @$pred_1 bra OUT; vote.sync.ballot.b32 #i32_0, $ballot_0, taken; OUT:
mov.b32 #i32_0, 9; @$pred_1 bra OUT; match.any.sync.b32 #i32_0, $few32_0, taken; OUT:
mov.b32 #i32_0, 9; @$pred_1 bra OUT; redux.sync.{add.u32,min.s32,xor.b32} #i32_0, $noise_0, taken; OUT:
elect.sync #i32_0|#pred_1, -1;
bar.warp.sync -1; activemask.b32 #i32_0;
{bar,barrier}.red.popc.u32 #i32_0, 1, {,!}$ballot_0;
{bar,barrier}.red.{and,or}.pred #pred_0, 1, {,!}$ballot_0;
]]

local TAKEN = ".reg .b32 taken; vote.sync.ballot.b32 taken, !$pred_1, -1; "

local forms = {}
for i, line in ipairs(patterns.expand(LINES)) do
  forms[i] = { name = line:gsub("[#$]", ""), ptx = (line:find("taken") and TAKEN or "") .. line }
end

return { name = "warp", rows = 256, forms = forms, prologue = PROLOGUE }
