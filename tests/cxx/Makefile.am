# These compile their own programs, with each C++ compiler that there is.
TESTS += tests/cxx/header.sh tests/cxx/debugger.sh
EXTRA_DIST += tests/cxx/header.sh tests/cxx/debugger.sh tests/cxx/compilers.bash
EXTRA_DIST += tests/cxx/habits.cc tests/cxx/habits.txt tools/peers/record_habits.py
EXTRA_DIST += tests/cxx/handles.cc tests/cxx/refused.hpp
EXTRA_DIST += tests/cxx/stopped.c tests/cxx/stopped.cc
