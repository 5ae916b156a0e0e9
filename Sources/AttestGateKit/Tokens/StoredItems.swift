/// The device's storage, as JSON items. An extension only reads.
struct StoredItems: Sendable {
    /// Orders a cancelled attempt's last write before the `forget` that follows its cancellation.
    private static let writing: NSLock = NSLock()

    private let storage: any AttestGateStorage
    private let isReadOnly: Bool

    init(_ configuration: AttestGateConfiguration, _ platform: AttestGatePlatform) {
        storage = platform.storage
        isReadOnly = configuration.isExtension
    }

    /// An item that cannot be decoded counts as absent.
    func read<Value: Decodable>(_ name: String) throws -> Value? {
        do { return try storage.read(name).flatMap { try? JSONDecoder().decode(Value.self, from: $0) } } catch {
            throw Failure.device("storage", error)
        }
    }

    func write(_ value: some Encodable, to name: String, evenIfCancelled: Bool = false) throws {
        try put(JSONEncoder().encode(value), at: name, evenIfCancelled: evenIfCancelled)
    }

    func delete(_ name: String) throws { try put(nil, at: name, evenIfCancelled: true) }

    private func put(_ value: Data?, at name: String, evenIfCancelled: Bool) throws {
        guard !isReadOnly else { return }
        Self.writing.lock()
        defer { Self.writing.unlock() }
        if !evenIfCancelled { try Task.checkCancellation() }
        do { try storage.write(value, to: name) } catch { throw Failure.device("storage", error) }
    }
}
