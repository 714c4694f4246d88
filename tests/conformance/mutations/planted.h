/* What the planted faults use. It comes before an example's own source. */
#include <fcntl.h>
#include <fenv.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int planted_fault = -1;

__attribute__((constructor)) static void choose_fault(void) {
    const char *number = getenv("MUTANT");
    if (number) planted_fault = (int)strtol(number, NULL, 10);
}

static inline int is_planted(int fault) { return planted_fault == fault; }

/* State that ought not to be global. */
static void *volatile kept;
static const void *volatile kept_key;
static volatile int64_t kept_number;
static _Alignas(64) char shared_memory[32 << 20];
