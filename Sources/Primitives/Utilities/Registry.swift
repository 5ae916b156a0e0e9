import Synchronization

/// Objects by name, each made at its first use, for all threads. It never forgets one, so names must not come from
/// clients.
package final class Registry<Object: AnyObject & Sendable>: Sendable {
    private let objects: Mutex<[String: Object]> = Mutex([:])

    package init() {}

    package var all: [Object] { objects.withLock { Array($0.values) } }

    package func object(named name: String, make: () -> Object) -> Object {
        objects.withLock { objects in
            let object = objects[name] ?? make()
            objects[name] = object
            return object
        }
    }
}
