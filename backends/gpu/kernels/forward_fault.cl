/* Passes the fault in buffer 0, if there is one, on to another record. It needs no arguments. */
KERNEL(forward_fault, int32_t) {
    GLOBAL const gpu_fault *fault = AS(gpu_fault, BUFFER(0));
    if (LOCAL_ID == 0 && fault->kind != FAULT_NONE)
        report_fault(BUFFER(7), fault->kind, fault->index, fault->size);
}
