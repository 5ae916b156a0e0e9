import CUV

/// The first member of a libuv handle or request is its `data` pointer.
private func reference<Owner: AnyObject>(in handle: UnsafeRawPointer?) -> Unmanaged<Owner> {
    .fromOpaque(handle.unsafelyUnwrapped.load(as: UnsafeRawPointer.self))
}

/// The Swift object behind a libuv handle or request.
func owner<Owner: AnyObject>(_ handle: UnsafeRawPointer?, as type: Owner.Type) -> Owner {
    reference(in: handle).takeUnretainedValue()
}

/// The same without counting a reference, which the handle holds until it has closed.
func withOwner<Owner: AnyObject, Value>(_ handle: UnsafeRawPointer?, as type: Owner.Type, _ body: (Owner) -> Value)
    -> Value
{
    reference(in: handle)._withUnsafeGuaranteedRef(body)
}

/// Closes a handle that retains its owner, then frees the handle and releases the owner.
func closeAndRelease(_ handle: UnsafeMutableRawPointer) {
    uv_close(handle.assumingMemoryBound(to: uv_handle_t.self), releaseHandle)
}

let releaseHandle: uv_close_cb = { handle in
    if let data = handle?.pointee.data { Unmanaged<AnyObject>.fromOpaque(data).release() }
    handle?.deallocate()
}
