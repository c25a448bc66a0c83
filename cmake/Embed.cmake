# Writes NAME.c, which defines the list of src/base/embedded.h from FILES, relative to FOLDER.
set(code "#include \"base/embedded.h\"\n\nconst EmbeddedFile ${NAME}[] = {\n")
foreach(path ${FILES})
  file(READ ${FOLDER}/${path} hex HEX)
  file(SIZE ${FOLDER}/${path} size)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  string(APPEND code "  {\"${path}\", \"${escaped}\", ${size}},\n")
endforeach()
file(WRITE ${NAME}.c "${code}  {0}};\n")
