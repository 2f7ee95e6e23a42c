cmake_minimum_required(VERSION 3.18)
project(game LANGUAGES C)

if(NOT TARGET microtask::microtask)
  find_package(microtask REQUIRED)
endif()

find_package(Threads REQUIRED)
add_executable(game game.c)
target_link_libraries(game PRIVATE microtask::microtask Threads::Threads)
