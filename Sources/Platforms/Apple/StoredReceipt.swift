import AppAttest
import Store

/// An install's latest receipt, which Apple exchanges for one with the fraud metric.
package struct StoredReceipt {
    let bytes: Bytes
    let expires: Timestamp
    /// Attempts since the last success.
    var failures: Int = 0

    init(_ receipt: VerifiedReceipt) {
        bytes = receipt.bytes
        expires = receipt.expires ?? receipt.created + .days(90)
    }

    package init?(json: JSON) {
        guard let bytes = json["receipt"].string?.base64Decoded, let expires = json["expires"].int else { return nil }
        self.bytes = bytes
        self.expires = Timestamp(milliseconds: expires)
        failures = min(json["failures"].int ?? 0, 1000)
    }

    package var json: JSON { .of(["receipt": bytes.base64, "expires": expires.milliseconds, "failures": failures]) }

    package static func load(_ id: String, from store: any Store) async throws -> StoredReceipt? {
        try await store.value(StoreKey.receipt(of: id)).flatMap { try? JSON(parsing: $0) }.flatMap(
            StoredReceipt.init(json:))
    }

    package func keep(for id: String, due: Timestamp, in store: any Store, at now: Timestamp) async throws {
        try await store.modifyValue(StoreKey.receipt(of: id), ttl: max(expires - now, .minutes(1))) { _ in json.encoded
        }
        try await store.schedule(id, at: due, in: .receipts)
    }

    static func forget(_ id: String, in store: any Store) async throws {
        try await store.modifyValue(StoreKey.receipt(of: id), ttl: .seconds(1)) { _ in nil }
        try await store.schedule(id, at: nil, in: .receipts)
    }
}
