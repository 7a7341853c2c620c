# Writes OUTPUT, which defines a digest of the files that LIST names. A stored plan is used only by
# a build of the same source.
file(STRINGS ${LIST} sources ENCODING UTF-8)
foreach(source IN LISTS sources)
  file(SHA1 ${source} hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA1 digest ${hashes})
file(WRITE ${OUTPUT}
  "namespace canela::driver {\nextern const char* const kSourceDigest = \"${digest}\";\n}\n")
