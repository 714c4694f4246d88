# The mpi transport. Only Open MPI's header is used now: the library is opened when first needed.
if HAVE_MPI
plugin_LTLIBRARIES += modules/mpi.la
endif
modules_mpi_la_SOURCES = plugins/mpi/launcher.c plugins/mpi/launcher.h plugins/mpi/plugin.c
modules_mpi_la_SOURCES += plugins/common/host_state.c plugins/common/host_state.h
modules_mpi_la_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS) -DMPI_FOLDER='"$(MPI_FOLDER)"'
modules_mpi_la_LDFLAGS = $(MODULE_FLAGS)
modules_mpi_la_LIBADD = libtenon.la
