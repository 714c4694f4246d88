# What backends share. It is part of libtenon, and vendors get it through the public headers.
libtenon_la_SOURCES += backends/common/chain.c
libtenon_la_SOURCES += backends/common/epilogue.c
libtenon_la_SOURCES += backends/common/function.c
libtenon_la_SOURCES += backends/common/match.c
libtenon_la_SOURCES += backends/common/match.h
libtenon_la_SOURCES += backends/common/matrices.c
libtenon_la_SOURCES += backends/common/qdq.c
libtenon_la_SOURCES += backends/common/walk.c
