libtenon_la_SOURCES += lib/autograd/backward.c
libtenon_la_SOURCES += lib/autograd/in_place.c
libtenon_la_SOURCES += lib/autograd/late_gradient.c
libtenon_la_SOURCES += lib/autograd/leaf.c
libtenon_la_SOURCES += lib/autograd/tape.c
libtenon_la_SOURCES += lib/autograd/tape.h
libtenon_la_SOURCES += lib/autograd/view_scatter.c
