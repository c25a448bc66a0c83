// <stdio.h> for device code. printf is built into the compiler.
#pragma once

#define EOF (-1)
