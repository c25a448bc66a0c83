-- Random programs with branches, loops, shuffles and barriers, as the compiler writes them.
local operands = require("tests.forms.operands")

local PROGRAMS, STATEMENTS = 8, 40

local TEMPLATES = {
  "r[A] = r[B] * r[C] + (r[A] >> (r[B] & 31));", "if (r[A] & 4) r[B] ^= r[C] + 1; else r[C] -= r[A];",
  "for (unsigned k = r[A] % 7; k; k--) r[B] = r[B] * 3 + r[C];", "r[A] += __shfl_xor_sync(~0u, r[B], 1 + C);",
  "l[A] = (unsigned __int128)l[B] * l[C] >> (r[A] & 63);", "r[A] ^= __ballot_sync(~0u, r[B] & 1);",
  "r[A] += l[B] / (r[C] | 1);",
  "r[A] ^= __float_as_uint(float(r[B] % 999) * float(r[C] % 77) + 0.1f * (r[A] & 255));",
  "switch (r[A] % 4) { case 0: r[B]++; case 1: r[C] = ~r[B]; break; default: l[A] += r[C]; }",
  "s[threadIdx.x] = r[A]; __syncthreads(); r[B] += s[r[C] % blockDim.x]; __syncthreads();",
}

local forms = {}
for seed = 1, PROGRAMS do
  local draw = operands.stream(seed, 0)
  local lines = { "unsigned long long l[] = {$i64_0, $i64_1, $i64_2, $i64_3};",
    "unsigned r[] = {$i32_0, $i32_1, $i32_2, $i32_3};" }
  for _ = 1, STATEMENTS do
    lines[#lines + 1] = draw(TEMPLATES):gsub("[ABC]", { A = draw(4), B = draw(4), C = draw(4) })
  end
  lines[#lines + 1] = "#i64_0 = l[0] + l[1] + l[2] + l[3] + r[0] + r[1] + r[2] + r[3];"
  forms[seed] = { name = "random program " .. seed, cuda = table.concat(lines, "\n") }
end

return { name = "programs", rows = 256, forms = forms, prologue = "__shared__ unsigned s[256];" }
