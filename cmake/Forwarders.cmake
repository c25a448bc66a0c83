# Writes OUTPUT: assembly for a stand-in of each of NVIDIA's functions that the library RUNTIME has. Each
# leads to src/runtime/gpu/forward.c.
execute_process(COMMAND ${NM} -D --defined-only ${RUNTIME} OUTPUT_VARIABLE listing)
string(REGEX MATCHALL " T (cu[A-Za-z0-9_]+|__cudaLaunchKernel)" names "${listing}")
set(text ".section .note.GNU-stack, \"\", @progbits\n")
foreach(name ${names})
  string(SUBSTRING ${name} 3 -1 name)
  string(APPEND text ".text\n.globl ${name}\n.type ${name}, @function\n"
         "${name}: lea 1f(%rip), %r11\njmp *__cushForward@GOTPCREL(%rip)\n"
         ".data\n.balign 8\n1: .quad 2f, 0\n2: .asciz \"${name}\"\n")
endforeach()
file(WRITE ${OUTPUT} "${text}")
