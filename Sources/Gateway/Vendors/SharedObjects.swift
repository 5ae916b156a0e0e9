import Synchronization

/// What the gateway has learnt from vendors, such as a key set or a breaker's state. All loops share these objects,
/// and they outlast reloads.
package final class SharedObjects: Sendable {
    private struct Key: Hashable {
        let type: ObjectIdentifier
        let name: String
    }

    private let objects: Mutex<[Key: any Sendable]> = Mutex([:])

    package init() {}

    /// The object of this type and name, made at the first call. Names come from the policy, never from a client.
    func object<Object: AnyObject & Sendable>(named name: String = "", make: () -> Object) -> Object {
        let key = Key(type: ObjectIdentifier(Object.self), name: name)
        return objects.withLock { objects in
            let object = objects[key] as? Object ?? make()
            objects[key] = object
            return object
        }
    }
}
