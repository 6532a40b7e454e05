# For projects that say find_package(Taichi), and link Taichi::Runtime.
include("${CMAKE_CURRENT_LIST_DIR}/TiercelConfig.cmake")
if(NOT TARGET Taichi::Runtime)
  add_library(Taichi::Runtime ALIAS tiercel_runtime)
endif()
