# shellcheck shell=bash
# Starting two ranks on this machine.

can_start_ranks() { have_plugin mpi && command -v mpirun >/dev/null; }

# on_loopback COMMAND...: through shared memory and the loopback interface alone. Open MPI leaks, and
# unloads the parts that would say so, which leaves nothing to write a suppression for.
on_loopback() {
    OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_btl=self,vader \
        OMPI_MCA_pml=ob1 OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_odls_base_sigkill_timeout=0 \
        OMPI_MCA_mpi_yield_when_idle=1 ASAN_OPTIONS=detect_leaks=0 TENON_THREADS=1 \
        timeout 120 "$@" </dev/null
}

two_ranks() { on_loopback mpirun -n 2 --oversubscribe --bind-to none "$@"; }
