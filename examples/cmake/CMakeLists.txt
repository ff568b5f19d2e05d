cmake_minimum_required(VERSION 3.10)
project(hello CXX)
set(CMAKE_CXX_STANDARD 17)

find_package(cutdeck 1.0 REQUIRED)

add_executable(hello hello.cpp)
target_link_libraries(hello PRIVATE cutdeck::cutdeck)

add_executable(hello-static hello.cpp)
target_link_libraries(hello-static PRIVATE cutdeck::static)
