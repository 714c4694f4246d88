/* Preloaded, this hides AVX-512, VNNI and AMX from a whole process, so that benchmark.py can time
 * any runtime as on a CPU without them. It needs Linux on x86-64, and `cpuid_fault` in
 * /proc/cpuinfo: the CPUID instruction then traps, and is answered here. */
#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

static long allow_cpuid(int allowed) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, allowed); }

static void answer(int number, siginfo_t *info, void *context) {
    (void)info;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    const unsigned char *code = (void *)registers[REG_RIP]; /* NOLINT(performance-no-int-to-ptr) */
    if (code[0] != 0x0f || code[1] != 0xa2) { /* a real fault, which will now come again */
        signal(number, SIG_DFL);
        return;
    }
    const unsigned leaf = (unsigned)registers[REG_RAX], part = (unsigned)registers[REG_RCX];
    unsigned a, b, c, d;
    allow_cpuid(1);
    __cpuid_count(leaf, part, a, b, c, d);
    allow_cpuid(0);
    if (leaf == 7 && part == 0) b &= ~0xdc230000U, c &= ~0x5842U, d &= ~0x3c0010cU;
    if (leaf == 7 && part == 1) a &= ~0x30U, d &= ~0x430U;
    registers[REG_RAX] = a;
    registers[REG_RBX] = b;
    registers[REG_RCX] = c;
    registers[REG_RDX] = d;
    registers[REG_RIP] += 2;
}

__attribute__((constructor)) static void trap_cpuid(void) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = answer, .sa_flags = SA_SIGINFO}, NULL);
    if (allow_cpuid(0) == 0) return;
    perror("this machine cannot trap CPUID");
    _exit(1);
}
