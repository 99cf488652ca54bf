//! Keeps glibc's allocator from holding on to much more memory than is in use.

/// By default each thread has a heap of its own, which keeps the size of its own peak. Tasks move between
/// threads, so those peaks add up. Call this before any thread starts.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(
    unsafe_code,
    reason = "glibc's only other way to set these is the environment"
)]
pub(crate) fn share_among_threads() {
    // SAFETY: `mallopt` takes two integers, and only changes where later allocations go.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        // The default, but fixed. Left alone it grows, and pages of lists then leave holes in the heap.
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 * 1024);
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub(crate) fn share_among_threads() {}
