cmake_minimum_required(VERSION 3.10)
project(hello CXX)

find_package(tenon 1.1 REQUIRED)

add_executable(hello hello.cc)
target_compile_features(hello PRIVATE cxx_std_17)
target_link_libraries(hello PRIVATE tenon::tenon)
