# Writes FILES, which are paths below FOLDER, to OUTPUT as C arrays.
set(arrays "")
set(entries "")
foreach(path IN LISTS FILES)
  string(MAKE_C_IDENTIFIER "bytes_of_${path}" name)
  file(READ "${FOLDER}/${path}" hex HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
  string(APPEND arrays "static const unsigned char ${name}[] = {${bytes}};\n")
  string(APPEND entries "{\"${path}\", ${name}, sizeof ${name}},\n")
endforeach()
file(WRITE "${OUTPUT}"
     "${arrays}static const EmbeddedFile EMBEDDED_FILES[] = {\n${entries}{NULL, NULL, 0}};\n")
