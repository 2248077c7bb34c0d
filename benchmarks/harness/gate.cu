// Holds a stream until the host has queued all the work to be timed, so that the device then runs
// it with no launch gaps. It gives up after a while, since a call that synchronises waits for it.
extern "C" __global__ void gate(const volatile long long* opened, long long ticket,
                                long long patience_ns) {
    long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do {
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    } while (*opened < ticket && now - start < patience_ns);
}
