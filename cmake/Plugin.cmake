# The TensorFlow plugin, and a compat library for each TensorFlow version that needs one.

set(ANYGPU_COMPAT_VERSIONS "2.19;2.20;2.21;2.22" CACHE STRING
  "TensorFlow versions to build a compat library for. The plugin needs it on 2.19 to 2.21.")
if(DEFINED ENV{XDG_CACHE_HOME})
  set(user_cache $ENV{XDG_CACHE_HOME})
else()
  set(user_cache $ENV{HOME}/.cache)
endif()
set(ANYGPU_HEADER_CACHE ${user_cache}/anygpu-build CACHE PATH
  "Where builds share TensorFlow's headers, each version's in tensorflow-<version>/")

set(adapter ${PROJECT_SOURCE_DIR}/src/tensorflow)
anygpu_layer(tensorflow ON checks
  EXCLUDE "/src/tensorflow/(compat/|(plugin|cpython/filters|cpython/operators|reports)\\.cc$)")

add_library(anygpu_plugin MODULE ${adapter}/plugin.cc ${adapter}/cpython/filters.cc
  ${adapter}/cpython/operators.cc ${adapter}/reports.cc)
target_link_libraries(anygpu_plugin PRIVATE anygpu_tensorflow)
set_target_properties(anygpu_plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
if(WIN32)
  set_target_properties(anygpu_plugin PROPERTIES PREFIX "")
else()
  # One unresolved symbol would break `import tensorflow`.
  target_link_options(anygpu_plugin PRIVATE -static-libstdc++ -static-libgcc
    LINKER:--no-undefined,--as-needed,-z,nodelete,--version-script=${adapter}/exports.map)
  set_target_properties(anygpu_plugin PROPERTIES LINK_DEPENDS ${adapter}/exports.map)
endif()

# For developers: times whole models on a machine without TensorFlow.
if(ANYGPU_TESTS OR NOT SKBUILD)
  anygpu_layer(replay ON tensorflow OPTIMIZE 1 EXCLUDE "/replay/main\\.cc$")
  add_executable(anygpu-replay ${PROJECT_SOURCE_DIR}/src/replay/main.cc)
  target_link_libraries(anygpu-replay PRIVATE anygpu_replay)
  anygpu_standalone(anygpu-replay)
  target_compile_options(anygpu-replay PRIVATE -O0)
  set_target_properties(anygpu-replay PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endif()

# TensorFlow's Windows wheels export too little of their C++ for a compat library.
if(WIN32)
  return()
endif()

# An empty library with the name of TensorFlow's. Linking it makes the loader bind a compat library
# to the real one, which is in the process by then.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/stub/empty.cc CONTENT "")
add_library(tensorflow_framework SHARED EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/stub/empty.cc)
set_target_properties(tensorflow_framework PROPERTIES
  SOVERSION 2
  EXPORT_COMPILE_COMMANDS OFF
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stub)

function(anygpu_tensorflow_headers version result)
  set(folder ${ANYGPU_HEADER_CACHE}/tensorflow-${version})
  set(${result} ${folder} PARENT_SCOPE)
  if(IS_DIRECTORY ${folder})
    return()
  endif()
  find_package(Python REQUIRED COMPONENTS Interpreter)
  execute_process(
    COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/scripts/tensorflow_headers.py
      ${version} ${ANYGPU_HEADER_CACHE}
    RESULT_VARIABLE failed OUTPUT_QUIET)
  if(failed)
    message(FATAL_ERROR
      " anygpu needs the C++ headers of TensorFlow ${version}, and could not get them (see above).\n"
      " Copy the folder tensorflow/include of that version's wheel to ${folder},\n"
      " or leave the version out of -DANYGPU_COMPAT_VERSIONS=\"${ANYGPU_COMPAT_VERSIONS}\".")
  endif()
endfunction()

foreach(version IN LISTS ANYGPU_COMPAT_VERSIONS)
  anygpu_tensorflow_headers(${version} headers)
  string(REPLACE "." "_" target anygpu_compat_${version})
  add_library(${target} MODULE ${adapter}/compat/cpu_kernels.cc
    ${adapter}/compat/named_variables.cc)
  if(version VERSION_LESS 2.22)
    target_sources(${target} PRIVATE ${adapter}/compat/variables.cc)
  endif()
  target_include_directories(${target} SYSTEM PRIVATE ${headers})
  # As TensorFlow's wheels are built. The layouts of its classes depend on these.
  target_compile_definitions(${target} PRIVATE
    NDEBUG _GLIBCXX_USE_CXX11_ABI=1 EIGEN_MAX_ALIGN_BYTES=64)
  target_link_libraries(${target} PRIVATE -Wl,--no-as-needed tensorflow_framework)
  target_link_options(${target} PRIVATE -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL)
  set_target_properties(${target} PROPERTIES
    CXX_STANDARD 17
    UNITY_BUILD ON
    SKIP_BUILD_RPATH ON
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  anygpu_optimize(${target} 1)
  add_dependencies(anygpu_plugin ${target})
  set_property(GLOBAL APPEND PROPERTY ANYGPU_COMPAT_TARGETS ${target})
endforeach()
