#!/usr/bin/env python3
"""Writes tests/cxx/habits.txt: what habits.cc prints when it is compiled against libtorch."""

from benchmark import HERE, execute
from benchmark_tensors import build_for_libtorch

if __name__ == "__main__":
    folder = HERE.parents[1] / "tests" / "cxx"
    program = build_for_libtorch(folder / "habits.cc", "-DWITH_LIBTORCH")
    (folder / "habits.txt").write_text(execute(program).stdout)
