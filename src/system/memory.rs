//! An edge runs for weeks in a small part of a large program.

/// Unmaps the code and constants that start-up has touched. The kernel maps far more than is touched, and maps again,
/// from its cache, whatever is used later.
pub fn release_start_up_pages() {
    #[cfg(all(target_os = "linux", target_pointer_width = "64"))]
    // SAFETY: the callback reads only what the loader hands it.
    unsafe {
        libc::dl_iterate_phdr(Some(release_object), std::ptr::null_mut());
    }
}

#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
unsafe extern "C" fn release_object(object: *mut libc::dl_phdr_info, _: usize, _: *mut libc::c_void) -> libc::c_int {
    // SAFETY: the loader's description is valid during the call. A segment that was never writable reads back from its
    // file as it was, and only whole pages inside it are named.
    unsafe {
        let page = libc::sysconf(libc::_SC_PAGESIZE).unsigned_abs();
        let segments = std::slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into());
        for segment in
            segments.iter().filter(|segment| segment.p_type == libc::PT_LOAD && segment.p_flags & libc::PF_W == 0)
        {
            let start = (*object).dlpi_addr + segment.p_vaddr;
            let (first, end) = (start.next_multiple_of(page), (start + segment.p_filesz) / page * page);
            libc::madvise(first as *mut libc::c_void, end.saturating_sub(first) as usize, libc::MADV_DONTNEED);
        }
    }
    // The program comes first. Its libraries are left alone.
    1
}
