# cmake -DOUTPUT=FILE -P embed.cmake: writes the page as one string in a source file, with each line "@@ NAME" of
# page.html replaced by that file.
file(READ ${CMAKE_CURRENT_LIST_DIR}/page.html page)
string(REGEX MATCHALL "@@ [a-z]+\\.[a-z]+\n" lines "${page}")
foreach(line IN LISTS lines)
  string(REGEX MATCH "[a-z.]+" name "${line}")
  file(READ ${CMAKE_CURRENT_LIST_DIR}/${name} part)
  string(REPLACE "${line}" "${part}" page "${page}")
endforeach()
file(WRITE ${OUTPUT} "#include \"page/page_text.hpp\"\n"
  "std::string_view spotter::cli::page_text() { return R\"page(${page})page\"; }\n")
